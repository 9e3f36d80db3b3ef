"""Applying the actions that a browser's outbox delivers, each exactly once."""
