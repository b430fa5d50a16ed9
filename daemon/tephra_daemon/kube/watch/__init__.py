"""The bridge's inputs: Kubernetes objects, which go to the log as changes, and the log's own sessions.

A *watcher* lists and watches one kind, as client-go's Reflector does, and keeps the *informer cache* up to date. The
*outbox* appends the resulting changes. The *mirror* is the scheduler's state, rebuilt from the log.
Jobs and DaemonSets are watched but not logged: their pods take from them whether they are essential, and their group.
"""
