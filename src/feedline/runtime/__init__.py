"""Threads, prefetch, buffers, bad samples and statistics."""
