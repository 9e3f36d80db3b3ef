"""User operations, as plain functions that can also run as background jobs."""
