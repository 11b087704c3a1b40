"""Permanent erasure of a name or a document: the one exception to the append-only log."""
