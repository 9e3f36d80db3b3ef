"""Image discovery, decoding and intensity scaling."""
