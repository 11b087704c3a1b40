"""Use cases that need a whole `Project`."""
