"""Collaboration: history and undo, disagreements between annotators, and task leases."""
