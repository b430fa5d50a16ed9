"""The one victim search that every evicting action shares.

The *index* keeps the running jobs up to date, in a *band* for each queue and priority. A *level* is those of a band's
spare pods, or of its whole jobs, that a class of preemptors may take. A preemptor's *pool* is its levels in law 5's
order, opened only as far as it needs, and the *filter* says which sets of their victims may go. A victim's *weight* is
such that law 5 prefers the lighter of two sets. A *candidate* is a node with the victims that free enough on it.
`planner` builds a light set from candidates. `search` then spares every victim that it can and, with few, tries every
lighter set.
"""
