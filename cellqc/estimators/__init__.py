"""scikit-learn estimators: classifiers, semi-supervised wrappers and active learning."""

# The label of an unlabeled sample, as in scikit-learn.
UNLABELED = -1
