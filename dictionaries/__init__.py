"""Starter word lists."""
