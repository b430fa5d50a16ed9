"""Network topology: keeping a job, and each of its sub-groups, within a domain of nodes.

A *domain* is the nodes below a HyperNode, and a *region* is the nodes that are in one of some domains. A *sub-job* is a
sub-group of a job, or its other pods. Where a job's pods already are says which domains it may still use, so nothing is
remembered. While the placer is *confined* to regions, placement, the victim search and earmarks stay inside them.
"""
