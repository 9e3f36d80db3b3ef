"""Ensembles with a classifier for each block of features."""
