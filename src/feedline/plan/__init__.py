"""From a graph to the few passes that run it."""
