"""Other tools' recordings: reading them, changing them in place, and exporting HAR."""
