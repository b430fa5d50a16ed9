"""The log in Redis: connecting, appending, reading and following.

The leader *trims* old sessions from the streams. A *pin* keeps it from trimming those that a reader still needs.
"""
