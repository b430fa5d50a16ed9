"""The bridge between a Kubernetes API server and a cluster's log.

`client/` sends requests, `watch/` turns what it lists and watches into changes, and `act/` carries out decisions.
A `Leadership` is one period of acting, or of observing, under the bridge's lease.
A *trial* is a bridge without --act, which only observes.
"""
