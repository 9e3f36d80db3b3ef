"""Project creation, settings, classes, users and export."""

from cellqc.storage.project import Project

# Pages and commands hold a `Project` only to pass it to services.
__all__ = ["Project"]
