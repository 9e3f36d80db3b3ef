"""The Compare page's views of methods and of saved models."""
