"""The specimens of a project: which of its images are fields of one mosaic."""
