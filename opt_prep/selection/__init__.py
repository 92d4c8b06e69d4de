"""Presets and selectors: similarities to rows."""
