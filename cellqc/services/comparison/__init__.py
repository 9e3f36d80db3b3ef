"""Compare a suite of methods, or saved models, on labeled data, and store the runs."""
