"""Pixel classifiers that are trained from brush annotations."""
