"""Import images and labels, and load them as data sets and previews."""
