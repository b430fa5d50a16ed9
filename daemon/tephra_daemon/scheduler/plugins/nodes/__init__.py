"""The plugins that filter and score nodes, and rescheduling, which moves pods off busy ones."""
