"""A project's vessels, scans and cultures."""
