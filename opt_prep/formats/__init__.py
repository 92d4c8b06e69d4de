"""Bytes to tables: CSV, JSON, Parquet, Arrow and xlsx."""
