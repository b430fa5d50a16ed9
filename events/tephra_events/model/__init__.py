"""The types that the log stores: objects, the changes that put them, decisions and checkpoints.

A *job* is a PodGroup with its pods. A *session* is one scheduling cycle. A *source* is a named producer of changes. A
pod is *pipelined* to a node when it will be bound there once terminating pods have gone or its volumes are ready.
Capacity is *reserved* for a job by the `reserve` action or by sla.

The docstring of a logged type is its description in docs/schemas. Logged names cannot change, so some have older words:
`Reserve` means pipelined, `keep` and `kept` mean reserved, a `claimant` is a preemptor, and a `card` is a shared GPU.
"""
