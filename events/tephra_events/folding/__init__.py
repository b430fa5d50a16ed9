"""The rules of the fold that the scheduler and the library's readers share: which changes count, and whose a pod is.

To *fold* an event is to apply it to a state. A *hold* is a source's open sync, open batch or lost watch.
"""
