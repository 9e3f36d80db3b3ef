"""Compare many methods on the same cross-validation splits."""
