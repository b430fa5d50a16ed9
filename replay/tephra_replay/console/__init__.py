"""The web console: a read-only view of a cluster, now and at any past moment.

The web server holds no state of the cluster. A *worker* is a process that holds a *replica*: the engine at one session.
One worker follows the end of the log and keeps an *index* of the whole history for charts and evictions, and a few
others stay at past sessions that people are looking at. Every request is answered by a *view* in a fork of a worker,
which may change its copy of the state and is killed if it takes too long.
"""
