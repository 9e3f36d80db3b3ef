"""The Plates page's views."""
