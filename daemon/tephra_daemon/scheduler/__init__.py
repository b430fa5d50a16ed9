"""Scheduling sessions, on Volcano's model. It is pure.

A *session* runs the configured *actions* in order, and *plugins* in tiers answer their questions through *hooks*. An
action makes *attempts*, each for one job. An attempt *stages* moves in a *statement*, which commits or is discarded.
"""
