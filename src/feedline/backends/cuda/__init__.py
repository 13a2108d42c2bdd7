"""Run the passes of a plan on an NVIDIA GPU."""
