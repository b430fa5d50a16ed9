"""Where a pod, job, node or queue stood after some session, and why.

The detail comes from a *trace*: the session run again with an observer. A *remedy* is a change that was tried, in a
fork of the state, and lets the job start. The *verdict* is the sentence or two with which an answer begins.
"""
