"""Batches of documents to sentences and word ids."""
