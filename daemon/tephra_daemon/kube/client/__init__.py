"""The client of the API server: credentials, requests and their rate limit, and the permissions that they need."""
