"""Synthetic images with ground truth, for demos and tests."""
