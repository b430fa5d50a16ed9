"""The stored form of events, sessions and checkpoints, in Redis and in archives alike.

An *entry* is one event as stored. A *history* is a checkpoint and the sessions after it. The *chain* is the hash that
ties each session to the one before. A *cursor* names the last decision that a reader has read.
"""
