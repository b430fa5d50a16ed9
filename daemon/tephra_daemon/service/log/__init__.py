"""The daemon's side of the log: the lease, writes, recovery and status.

A write is *fenced*: Redis refuses it unless the writer holds the lease. A *staged* session waits for Redis's replicas.
"""
