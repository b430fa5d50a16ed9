"""What `tephra get` lists, chosen and ordered as by kubectl. A *kind* is here a plural, such as `pods`."""
