"""Storage, and the formats of tables."""
