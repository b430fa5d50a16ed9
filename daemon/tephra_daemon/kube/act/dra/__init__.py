"""Dynamic resource allocation: the writes to a pod's ResourceClaims before its bind, and their undoing.

To *prepare* a claim is to allocate it if need be, and to reserve it for its pods. Every write names the claim's
resourceVersion, so one whose outcome is unknown is *fenced* by any later write: it can no longer take effect.
The manifests of claims and classes may hold secrets, and never leave this package except for the API server.
"""
