"""The exported model: one file that parses, matches and links with no project or database."""
