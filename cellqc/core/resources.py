"""The location of `app.py`, `pages/`, `models/` and the Streamlit settings."""

from pathlib import Path


def get_dashboard_directory() -> Path:
    """Return a directory inside the package for a wheel, and the repository root for a checkout."""
    package_directory = Path(__file__).parents[1]
    return (
        package_directory / "dashboard"
        if (package_directory / "dashboard").is_dir()
        else package_directory.parent
    )
