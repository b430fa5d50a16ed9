"""The checks of `tephra doctor`, which say whether Tephra could take over a cluster. They change nothing.

A *finding* is the outcome of a check, with advice if something is wrong. `examine.py` runs the checks, which have a
module each. They use the code that the bridge and the daemon run, and have no scheduling rules of their own.
"""
