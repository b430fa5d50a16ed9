"""Scheduling plugins of one's own: the public API, and finding them among the installed packages."""
