"""General utilities that depend on no other part of the workbench except its errors."""
