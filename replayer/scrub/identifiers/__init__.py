"""Replacing what is no secret, but differs between recordings: accounts, ids, times, folders and variables."""
