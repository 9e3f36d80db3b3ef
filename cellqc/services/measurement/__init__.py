"""Segmentation and measurement, which need no grading model."""
