"""The handshake with a node's device plugin, by which a pod's containers get the GPUs that its Bind names."""
