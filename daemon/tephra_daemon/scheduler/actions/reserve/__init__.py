"""The `reserve` action, which sla uses too.

An *earmark* is capacity that is set aside, as it becomes free, for a job that has waited long. It is not a Reserve
decision. As a session opens, `choice` picks the jobs and `plan` the nodes, and `session/earmarks.py` then hides that
capacity from the jobs behind. The plan is written in the job's JobStatus, and the next session starts from it.
"""
