import numpy as np
import pytest

from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.io.image_data import ImageData
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.training_patches import sample_training_patches
from tests.map_classes import DEFAULT_CLASSES


class AnnotatedField:
    """A synthetic field that is annotated with its true classes along a few rows."""

    def __init__(self, seed):
        pixels, self.truth = vars(
            generate_culture_field(seed, (200, 260), confluence=0.5, differentiated_fraction=0.3)
        ).values()
        self.image = ImageData.from_array(pixels)
        self.tokens = get_field_tokens(self.image, get_pretrained_encoder())
        self.annotations = self.truth * (np.arange(200) % 40 < 5)[:, None]
        self.patches = sample_training_patches(self.tokens, self.annotations)


@pytest.fixture(scope="package")
def fields(encoder):
    return [AnnotatedField(seed) for seed in range(4)]


@pytest.fixture(scope="package")
def pixel_classifier(fields):
    return fit_pixel_classifier([field.patches for field in fields[:3]], DEFAULT_CLASSES)
