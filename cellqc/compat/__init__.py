"""Frozen behavior that files of earlier formats need. What this package computes must never change.

Storage imports it directly. Lower layers reach it through the registry, or are handed one of its classes.
"""
