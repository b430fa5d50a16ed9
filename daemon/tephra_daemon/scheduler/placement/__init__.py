"""Finding nodes for pods: numpy columns, shared by all pods of one shape."""
