"""Records by index."""
