"""Tools that answer questions from a recorded log."""
