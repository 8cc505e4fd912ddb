"""Which file is whose."""
