"""The Today page's views."""
