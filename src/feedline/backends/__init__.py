"""Run the passes of a plan."""
