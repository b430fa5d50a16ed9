"""The commands. `tephra --help` loads them all, so each imports anything heavy only when it runs.

`inputs`, `scheduling` and `simulate_runs` are such heavy modules. `sources` opens the log that a command reads.
"""
