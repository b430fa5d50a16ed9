"""All that the bridge writes to Kubernetes, which it does only with --act.

An *effect* is the carrying out of a Bind or Evict. A decision is *unsettled* until the log shows it done or refused,
*inherited* if it was made before this bridge's sync, and *stale* if the cluster has since moved on. A `reservation` in
the scheduler's state belongs to a pipelined pod.
"""
