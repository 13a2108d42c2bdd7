"""A long run that must leak nothing and lose nothing: `python -m benchmarks.soak --minutes 30 FOLDER`."""
