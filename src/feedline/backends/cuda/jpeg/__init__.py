"""Baseline JPEG on the device, to the same bits as `codecs.jpeg` gives."""
