"""An encoder and three segmenters that use only the public interfaces and need no download."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.io.region import extract_object_masks
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation

TOKEN_WIDTH = 3
MIN_BRIGHTNESS = 128


@dataclass(frozen=True)
class ToyEncoder:
    """A token is its patch's mean, SD and maximum in the first layer, and their square roots in the second."""

    patch_size: int
    layer_count = 2
    download_megabytes = 0

    @property
    def provenance(self):
        return {"toy": self.patch_size}

    def encode(self, view):
        side = self.patch_size
        patches = view.reshape(len(view) // side, side, -1, side, 3).swapaxes(1, 2).reshape(-1, side**2 * 3)
        tokens = np.column_stack([patches.mean(axis=1), patches.std(axis=1), patches.max(axis=1)])
        tokens = np.vstack([tokens.mean(axis=0), tokens])
        return np.stack([tokens, np.sqrt(tokens)]).astype(np.float32)

    def is_installed(self):
        return True

    def install(self, weights_directory=None, progress=None):
        return Path(__file__)


@dataclass(frozen=True)
class ToySemanticSegmenter:
    encoder: ToyEncoder
    threshold: float = MIN_BRIGHTNESS
    title = "Toy segmentation"
    classes = (SegmentationClass("dark", "ground"), SegmentationClass("bright", "colony"))
    is_pixel_classifier = False

    @property
    def provenance(self):
        return {"toy_threshold": self.threshold, "encoder": self.encoder.provenance}

    def segment(self, image, tokens=None):
        tokens = tokens or get_field_tokens(image, self.encoder)
        patch_means = cv2.resize(tokens.values[..., 0].astype(np.float32), image.shape[::-1])
        labels = 1 + (patch_means > self.threshold).astype(np.uint8)
        return SemanticSegmentation(self.classes, labels, np.zeros(tokens.visible.shape, np.float32))


def find_bright_objects(image, threshold=MIN_BRIGHTNESS):
    return _find_components(image.gray > threshold)


def find_bright_patches(image, encoder):
    return extract_colonies(image, ToySemanticSegmenter(encoder).segment(image))


def extract_colonies(image, segmentation, smallest=0):
    return [
        object_mask
        for object_mask in _find_components(segmentation.get_role_mask("colony"))
        if min(object_mask.mask.shape) >= smallest
    ]


def _find_components(mask):
    return extract_object_masks(cv2.connectedComponents(mask.astype(np.uint8))[1])
