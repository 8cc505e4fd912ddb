"""The environment variables that a recording notes, and that its replay is given."""
