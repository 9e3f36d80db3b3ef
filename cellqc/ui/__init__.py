"""Shared Streamlit widgets."""
