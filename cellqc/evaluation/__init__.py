"""Cross-validation, method comparisons, learning curves and label checks."""
