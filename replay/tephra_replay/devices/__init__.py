"""Shared GPUs, DRA devices and NUMA nodes: their views, their text, and their place in manifests."""
