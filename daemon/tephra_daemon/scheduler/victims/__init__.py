"""The one victim search that every evicting action shares.

The *pool* is who could be evicted, and the *filter* says which sets of them may be. A victim's *weight* is such that
law 5 prefers the lighter of two sets. A *candidate* is a node with the victims that free enough on it. `planner` builds
a light set from candidates. `search` then spares every victim that it can and, with few, tries every lighter set.
"""
