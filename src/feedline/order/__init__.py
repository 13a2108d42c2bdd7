"""Which sample comes when: shuffle, shards and the resumable position."""
