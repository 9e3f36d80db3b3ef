"""Pixels to patch tokens."""
