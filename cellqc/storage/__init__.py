"""Persistence: the workspace, each project's SQLite database and files, and the model file formats."""
