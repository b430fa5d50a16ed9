"""The manifests of dynamic resource allocation. No reader looks at a `config`, which may contain driver secrets."""
