"""Running tests and shared fixtures under their sessions."""
