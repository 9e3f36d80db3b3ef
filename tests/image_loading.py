from pathlib import Path

from cellqc.io.loader import load_image
from cellqc.io.source import ImageSource


def load_first_field(path):
    return load_image(ImageSource(Path(path).name, Path(path)))
