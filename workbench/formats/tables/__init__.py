"""The one reader and the one writer of tables. See docs/files.md."""
