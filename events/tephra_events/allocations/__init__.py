"""Which pods had which resources allocated, and when: the basis of billing and of `tephra accounting`.

An *allocation* is an interval in which a pod had its requests allocated on a node. A *period* is the part of a history
that is read. A Bind is *confirmed* once the pod is seen on a node, finished or deleted, with no refusal before that.

A change takes effect at the time of the session that applied it. Amounts depend only on facts that a checkpoint
contains, so periods add up wherever the reading starts.
"""
