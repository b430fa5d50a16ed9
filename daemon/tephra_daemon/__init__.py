"""The scheduler, and the two processes that run it: the daemon (`service`) and the Kubernetes bridge (`kube`).

The *core* is `cache`, `scheduler` and `engine`. It is *pure*: it reads no clock, file, random source or set order.
"""
