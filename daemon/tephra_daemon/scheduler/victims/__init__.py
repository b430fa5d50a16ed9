"""The one victim search that every evicting action shares.

`pool` knows who could be evicted and `victim_filter` which sets of them may be. `planner` builds a cheap set node by node,
from `candidates`. `search` then spares every victim that it can and, where there are few, tries every cheaper set.
"""
