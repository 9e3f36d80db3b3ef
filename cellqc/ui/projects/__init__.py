"""The Projects page's views."""
