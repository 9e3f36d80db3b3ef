"""The widget that takes labels from the keyboard, on Label and in review."""
