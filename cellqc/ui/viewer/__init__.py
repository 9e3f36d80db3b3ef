"""The image viewer that every page uses.

`leaflet/` holds Leaflet 1.9.4 as published on npm, unchanged, with its BSD licence.
"""
