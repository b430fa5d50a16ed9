"""The manifests of dynamic resource allocation. No reader looks at a `config`, which may hold a driver's secrets."""
