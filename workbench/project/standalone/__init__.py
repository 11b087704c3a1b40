"""What needs no database: in-memory learners and matchers, table operations and job protocols."""
