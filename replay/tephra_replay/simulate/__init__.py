"""The simulator: kubelets and controllers in virtual time, around the real engine.

A *workload* is a cluster and the jobs that arrive. A *member* is a pod of a job with its run time, and a *replica*
is its state during a run, across the pods that replace it. A *run* is one workload under one configuration.
"""
