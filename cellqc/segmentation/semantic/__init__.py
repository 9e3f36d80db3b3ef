"""Semantic segmentation: a class for each pixel of a field, predicted from the encoder's patch tokens."""
