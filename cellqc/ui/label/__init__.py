"""The views of the Label page."""
