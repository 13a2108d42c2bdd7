"""Feedline and its peers, timed side by side in `compare`; and Feedline alone, in `limits`."""
