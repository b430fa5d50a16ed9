"""The state of a pod, job, node or queue after some session, and the reasons for it.

The detail comes from a *trace*: the session run again with an observer. A *remedy* is a change that was tried, in a
fork of the state, and lets the job start. The *verdict* is the few sentences with which an answer begins.
"""
