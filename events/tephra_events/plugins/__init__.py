"""Third-party scheduling plugins: the public API, and finding plugins among the installed packages."""
