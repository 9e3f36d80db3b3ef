"""Detection of image regions that differ from a reference set."""
