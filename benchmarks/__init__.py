"""Feedline and its peers, timed side by side. Start at `compare`."""
