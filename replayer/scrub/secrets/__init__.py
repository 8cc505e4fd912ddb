"""Finding secrets, and removing them."""
