"""Self-contained HTML pages, from the templates that extend `shell.html`."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def _format_percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.1%}"


def render_page(template_name: str, *, script: str = "", **context: Any) -> str:
    """Render the template with every value escaped. Without a `script`, the page's policy forbids scripts."""
    environment = Environment(
        loader=PackageLoader("cellqc.reports", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = _format_percent
    return environment.get_template(template_name).render(script=script, **context)
