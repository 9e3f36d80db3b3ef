"""Pixels to colonies, cells and regions."""
