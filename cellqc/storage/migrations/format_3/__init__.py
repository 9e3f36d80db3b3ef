"""The steps from format 2 of a project's database to format 3."""
