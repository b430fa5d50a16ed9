"""Placing several tasks together, and saying why they do not fit.

To *pack* is to find a node for all of some tasks or for none. A *layout* gives each sub-job a region of the network.
"""
