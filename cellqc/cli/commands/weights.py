from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellqc import registry
from cellqc.cli.output import print_note, show_progress_bar


def command(
    folder: Annotated[
        Path | None, Argument(help="A folder that holds model.safetensors. Default: download it.")
    ] = None,
    size: Annotated[
        str,
        Option(
            help=f"The encoder: {' or '.join(registry.get_entries('encoder'))}. The thorough recipe needs small and base."
        ),
    ] = registry.DEFAULT_ENCODER,
) -> None:
    """Set up the image encoder, so that the default recipe works offline."""
    from cellqc import api

    with show_progress_bar() as progress:
        path = api.install_encoder(folder, size, progress)
    print_note(f"The image encoder is ready, in {path.parent}.")
