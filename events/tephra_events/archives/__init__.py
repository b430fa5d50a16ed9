"""The log in files.

An *archive* contains a checkpoint and the sessions after it, in checksummed *frames*. A *segment* is an archive that
the daemon writes of the sessions between two checkpoints.
"""
