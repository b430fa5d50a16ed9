"""The scheduler: its pure engine, the service around it, and its commands."""
