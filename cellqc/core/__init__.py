"""Types, errors, progress, parallelism and the cache, which every layer shares."""
