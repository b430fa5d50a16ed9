"""Folding the log into the cache, and checkpoints of the result.

To *fold* an event is to apply it to the state. A Bind or Evict is *unsettled* until the pod is seen bound or gone, or
the decision is refused. A *hold* is a source's open sync, open batch or lost watch, during which no session runs.
"""
