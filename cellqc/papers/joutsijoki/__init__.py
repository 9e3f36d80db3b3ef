"""Joutsijoki et al. 2016: 85 classifiers on local descriptors."""
