"""Segmenters that need no pretrained weights."""
