"""Annotation of images, to train a pixel classifier."""
