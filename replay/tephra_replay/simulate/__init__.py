"""The simulator: kubelets and controllers in virtual time, around the one engine."""
