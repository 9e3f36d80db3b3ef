"""Sigdel et al. 2014: crystallisation drops from few labels."""
