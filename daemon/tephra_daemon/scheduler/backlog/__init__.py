"""The *backlog* is the jobs that wait. This package decides which of them a session tries, and how long it searches.

Like jobs form a *class* (see `framework/job_classes.py`), and wait in a *line*: when the first fails, so do the rest. A
class is *parked* while totals show that it would fail again, and is then not even looked at until a change *wakes* it.
A search that the session's budget leaves no steps for is *deferred*, and a costly one that fails *backs off*.
"""
