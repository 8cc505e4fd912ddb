"""Removing secrets, and replacing what changes from one recording to the next."""
