"""Nodes, their specs, and the families that operators belong to."""
