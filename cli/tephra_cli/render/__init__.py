"""Answers as text for people. A renderer yields *parts*, each a line or a table, which `output` prints."""
