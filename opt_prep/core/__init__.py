"""Settings, errors, the schema and the types that stages hand to each other."""
