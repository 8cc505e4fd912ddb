"""What pytest shows: failures, the summary, and no secret."""
