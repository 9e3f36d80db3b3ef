"""Texture descriptors: filter an image, threshold it into codes, map the codes to bins, and count them."""
