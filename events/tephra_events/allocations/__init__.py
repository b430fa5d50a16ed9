"""Which pods held which resources, and when: the basis of billing and of `tephra accounting`.

An *allocation* is a stretch of time in which a pod held its requests on a node. A *period* is the part of a history
that is read. A Bind is *confirmed* once the pod is seen on a node, finished or gone, with no refusal before that.

Everything happens at the time of the session that folded it. Amounts depend only on facts that a checkpoint holds, so
periods add up wherever their readings start.
"""
