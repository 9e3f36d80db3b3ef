"""Reports and tables of a batch."""
