"""The plugins that admit jobs and share the cluster between queues.

A queue's *deserved* is what cannot be reclaimed from it, and its *share* is its allocation divided by that. Its
*ceiling* is its capability, or less if the rest of the cluster is guaranteed to others.
"""
