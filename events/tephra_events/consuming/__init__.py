"""Readers and consumer groups.

A *reader* gets every decision, in order, from a *feed* of Redis or of an archive, starting at its *origin*. A *group*
is a Redis consumer group, whose *members* share the decisions. An entry that a group gives up on is a *dead letter*.
"""
