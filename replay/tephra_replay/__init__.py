"""Answers about a recorded log, as data: verification, explanations, timelines, what-if and the simulator.

A *history* is a checkpoint and the sessions after it, in Redis or in archives. A *point* is a session or a time in it,
a *span* a range of its sessions, and a *subject* the pod, job, node or queue that is asked about.
"""
