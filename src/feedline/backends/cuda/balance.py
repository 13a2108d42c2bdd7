"""Share a decoder's JPEGs between the host and the device."""


class Balance:
    """What one decoder has measured."""
