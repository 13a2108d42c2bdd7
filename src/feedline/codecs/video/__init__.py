"""Video, on PyAV."""
