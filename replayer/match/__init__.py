"""Comparing requests, and explaining a mismatch."""
