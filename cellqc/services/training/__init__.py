"""Train models, and manage a project's saved models."""
