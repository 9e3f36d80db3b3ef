"""The default classes of a pixel classifier."""

from cellqc.segmentation.trainable.classes import parse_classes

DEFAULT_CLASSES = parse_classes(["ground", "colony", "differentiated", "feeders"])
