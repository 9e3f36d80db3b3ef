from typing import Annotated

from typer import Option


def command(
    port: Annotated[int | None, Option(help="Default: 8501, or the next that is free.")] = None,
    browser: Annotated[bool, Option(help="Open the dashboard in the web browser.")] = True,
) -> None:
    """Start the dashboard, on this computer only."""
    from cellqc.ui.server import run_server

    run_server(port, browser)
