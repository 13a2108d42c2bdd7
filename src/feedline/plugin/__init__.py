"""Adapters for the frameworks. Each of `pytorch`, `tf` and `jax` imports its own, and only when it is imported."""
