"""Overlap detection between images, and their stitching into mosaics."""
