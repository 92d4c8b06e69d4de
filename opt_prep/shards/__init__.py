"""Writing, reading and verifying shard folders."""
