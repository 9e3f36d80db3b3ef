"""Kavitha et al. 2017: shape and texture of a colony."""
