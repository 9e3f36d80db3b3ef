"""Training, cross-validation, the review policy and the trained model."""
