"""Grading batches, reviewing them and reporting on them."""
