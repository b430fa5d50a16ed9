"""The types that the log holds: objects, the changes that put them, decisions and checkpoints.

A *job* is a PodGroup with its pods. A *session* is one run of the scheduler. A *source* is a named producer of changes.
The docstring of a logged type is its description in docs/schemas, so it is public. In those and in field names, *room*
is capacity, a *claimant* is a preemptor, a job's *claim* is a preemption, and a *keep* is capacity held as it frees up.
"""
