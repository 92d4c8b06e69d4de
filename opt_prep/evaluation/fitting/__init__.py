"""Fitting a ranker on labelled sentences, and measuring what it gains."""
