"""The byte layouts of record files."""
