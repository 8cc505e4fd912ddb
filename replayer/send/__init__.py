"""Playing recorded requests at a gateway, and checking its replies."""
