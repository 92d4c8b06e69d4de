"""Matchers that encode words into sentences and sentences into documents."""
