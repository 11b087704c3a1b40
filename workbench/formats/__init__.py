"""File readers and writers, starter kinds included."""
