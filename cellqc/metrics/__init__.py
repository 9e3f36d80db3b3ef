"""Cross-validation folds, classification metrics, calibration and statistical tests."""
