"""Training data and optimizer of the pretrained segmenter. `benchmarks.fit_map` runs the training."""
