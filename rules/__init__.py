"""Starter kinds, a folder each."""
