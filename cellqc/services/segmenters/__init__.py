"""A project's pixel classifiers, anomaly reference and edited masks."""
