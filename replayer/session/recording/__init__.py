"""What a session needs only where it may go live or write. A replay loads none of it."""
