"""The text, tables, plots and HTML report of a comparison."""
