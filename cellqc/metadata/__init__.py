"""Derive labels, groups, well locations and times from file paths and tables."""
