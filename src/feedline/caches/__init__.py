"""Bounded stores for what is costly to get twice."""
