"""The daemon's main loop, as leader and as standby.

A *term* is one daemon's time with the lease. A *hold* is a source's open sync, open batch or lost watch, during which
no session runs. The *high-water mark* is the latest session that this daemon has seen in Redis.
"""
