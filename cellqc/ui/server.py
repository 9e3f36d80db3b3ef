"""Starts the dashboard with its own Streamlit configuration, from any working directory."""

import tomllib

from streamlit.web import cli

from cellqc.core.resources import get_dashboard_directory
from cellqc.jobs.prewarmed_worker import is_preloading_enabled, start_prewarmed_worker
from cellqc.ui.common.preloading import PRELOADER


def run_server(port: int | None, open_browser: bool) -> None:
    # As command-line flags, the privacy settings override the user's own Streamlit configuration.
    settings = tomllib.loads(
        (get_dashboard_directory() / ".streamlit" / "config.toml").read_text(encoding="utf-8")
    )
    settings["server"] |= ({"port": port} if port else {}) | ({} if open_browser else {"headless": True})
    flags = [
        f"--{section}.{name}={value}"
        for section, options in settings.items()
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    start_prewarmed_worker()
    if is_preloading_enabled():
        PRELOADER.start()
    cli.main(["run", str(get_dashboard_directory() / "app.py"), *flags], prog_name="streamlit")
