"""Show what a pipeline does to its samples, call by call, without moving it."""
