"""Overlay detection and removal, intensity normalization and rescaling."""
