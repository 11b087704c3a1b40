"""Alias discovery on a user's files and on the project's own data, and what aliases gained."""

DEFAULT_MIN_SCORE = 0.25
