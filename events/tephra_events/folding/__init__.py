"""The rules for applying changes that the scheduler and the library's readers share.

They say which changes count, and which scheduler, job and queue a pod belongs to. In names, to *fold* an event is to
apply it to a state, and a *hold* is what pauses scheduling: a source's open sync, open batch or lost watch.
"""
