"""What `tephra get` lists, chosen and ordered in kubectl's manner."""
