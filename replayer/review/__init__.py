"""The review page: a diff as one HTML file."""
