"""defragment: move running pods so that a job can start on capacity that is free, but scattered.

A *move* is an eviction with a *destination*, where capacity is held for the pod that the controller makes in its place.
"""
