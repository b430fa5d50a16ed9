"""One session: actions run in order, and plugins answer their questions. Pure."""
