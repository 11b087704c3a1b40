"""Persistence: the project's DuckDB file, its log of decisions, and its disk caches."""
