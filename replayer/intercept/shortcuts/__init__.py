"""The common clients skip the socket when replaying. What a shortcut does not answer goes by the socket after all."""
