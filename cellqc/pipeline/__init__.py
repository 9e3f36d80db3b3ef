"""The analysis of an image, for a directory and a project alike."""
