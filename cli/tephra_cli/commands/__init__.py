"""The commands. `tephra --help` loads them all, so each imports its heavy dependencies only when it runs.

`inputs`, `notes`, `scheduling`, `sending` and `simulate_runs` are such heavy modules. `sources` opens the log that a
command reads.
"""
