"""Stitching overlapping fields into mosaics."""
