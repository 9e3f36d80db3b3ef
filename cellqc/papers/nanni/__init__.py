"""Nanni et al. 2016: ensembles of texture descriptors."""
