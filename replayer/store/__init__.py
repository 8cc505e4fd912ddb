"""Cassettes on disk: reading any format, scrubbed atomic saves, and drafts."""
