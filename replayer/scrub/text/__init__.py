"""Traffic as texts whose pieces can be changed one by one, each with its place and role."""
