"""Objects behind URLs. Requests run on fsspec's event loop, and fsspec is imported only once a URL is read."""
