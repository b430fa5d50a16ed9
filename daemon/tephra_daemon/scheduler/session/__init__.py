"""One session's state, its statements, and the decisions that it records.

A *reservation* is a Reserve decision: a pod has a node once terminating pods have gone. A *blocker* keeps a job or a
task from being tried at all. A job's *gap* is how many more tasks it needs for its minimum.
"""
