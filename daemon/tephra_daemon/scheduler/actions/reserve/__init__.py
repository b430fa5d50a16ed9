"""Keeping room for a job that has waited long: the `reserve` action, and sla.

As a session opens, `choice` picks the jobs and `plan` the nodes. During it, `earmarks` hides that room from the jobs
behind. The plan is written in the job's JobStatus, and the next session starts from it.
"""
