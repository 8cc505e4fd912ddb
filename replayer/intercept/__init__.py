"""The guard: steers the clients of this process, and of its children, to the session that each of them works for."""
