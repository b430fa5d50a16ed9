"""Dynamic resource allocation, apart from who uses what: selectors, pools, requests, and the allocator.

A node's *inventory* is the devices that it can reach. Sets of those are bit masks, by index in the inventory.
"""
