"""The Clones page."""
