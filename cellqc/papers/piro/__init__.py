"""Piro et al. 2012: protein localization by boosted nearest neighbors."""
