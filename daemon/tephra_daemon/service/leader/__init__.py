"""The daemon's main loop, as leader and as standby.

A *takeover* is what a daemon does between getting the lease and its first session. The *leader record* is what each
leader leaves in Redis for the next, under the key `term`. The *high-water mark* is the latest session that this daemon
has seen in Redis.
"""
