"""Synthetic images and demo projects."""
