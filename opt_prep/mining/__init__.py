"""Whole collections: finding copies, cleaning corpora and making training sets."""
