"""The live state of a cluster, as the log leaves it. It is pure.

A *task* is a pod with the unsettled decisions about it, and a *job* is a PodGroup with its tasks. A *shape* is the
requests and constraints that pods share. A node's *used* is what its pods take now, and its *committed* what they will
take once terminating pods have gone and reserved ones have arrived. `Cluster.move` is the one way to move a task, and
`capacity` the one answer to whether a pod fits.
"""
