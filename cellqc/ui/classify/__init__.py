"""The Classify page's views."""
