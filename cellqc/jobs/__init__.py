"""Long-running work in a separate process."""
