"""What a plugin is, and how the answers of several combine. It names no particular plugin.

The *policy* is the configured plugins together. A *preemptor* is the tasks for which preempt or reclaim evicts, and a
*victim* is a pod, or a whole gang, that would go for them. A *limit* is a queue's capability or share.
"""
