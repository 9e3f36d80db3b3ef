"""Colony picking: traits, lineage across scans, and ranking."""
