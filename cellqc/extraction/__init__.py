"""Cached feature extraction, and the provenance of feature vectors and segmentations."""
