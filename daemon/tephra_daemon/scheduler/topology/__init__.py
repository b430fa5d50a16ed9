"""Network topology: keeping a job, and each of its sub-groups, within a domain of nodes.

`domains` turns the HyperNodes into sets of nodes, and `totals` keeps their figures. Where a job's pods already are
says which domains it may still use, so nothing is remembered. `layouts` gives each part of a job a domain; while the
placer is confined to a layout, the ordinary placement, victim search and keeping of room stay inside it.
"""
