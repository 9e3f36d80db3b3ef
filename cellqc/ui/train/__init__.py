"""The Train page's views."""
