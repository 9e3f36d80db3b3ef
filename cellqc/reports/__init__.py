"""Plotly figures, overlays, HTML and table exports."""
