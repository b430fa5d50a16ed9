"""Parsing Volcano's scheduler configuration into a `Config`, and the reference that lists what it may say.

A *flag* turns some of a plugin's hooks off, and an *argument* tunes a plugin or an action.
"""
