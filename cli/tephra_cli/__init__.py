"""The `tephra` command line. It is the only package that prints or imports click."""
