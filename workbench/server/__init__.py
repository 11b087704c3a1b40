"""The HTTP server: the JSON API, reconciliation, the pages' routes and access control."""
