"""Whether a model's training images are cell cultures, which the pretrained segmenter can read."""

import hashlib
import io

import numpy as np
from PIL import Image

from cellqc.classification.model import Model
from cellqc.core.cache import DiskCache, build_cache_key
from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.io.image_data import ImageData
from cellqc.segmentation.semantic.pretrained import MAX_UNREADABLE_FRACTION, load_pretrained_segmenter


def is_trained_on_cultures(model: Model, cache: DiskCache) -> bool:
    """Return the majority vote of the model's first, last and middle training thumbnails.

    Every model file stores thumbnails, so the answer is the same wherever the model is used. Without thumbnails
    or the encoder it is True, which errs towards review.
    """
    thumbnails = [model.thumbnails[row] for row in sorted(model.thumbnails)]
    if not thumbnails or not load_pretrained_segmenter().encoder.is_installed():
        return True
    first_vote, last_vote = (_is_culture_image(thumbnails[index], cache) for index in (0, -1))
    return (
        first_vote if first_vote == last_vote else _is_culture_image(thumbnails[len(thumbnails) // 2], cache)
    )


def _is_culture_image(jpeg: bytes, cache: DiskCache) -> bool:
    segmenter = load_pretrained_segmenter()
    key = build_cache_key("unreadable fraction", hashlib.sha256(jpeg).hexdigest(), segmenter.provenance)
    if (unreadable_fraction := cache.get(key)) is None:
        thumbnail = ImageData.from_array(np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB")))
        tokens = get_field_tokens(thumbnail, segmenter.encoder)
        unreadable_patches = segmenter.predict_logits(tokens).unreadable_probability[tokens.visible]
        unreadable_fraction = str(unreadable_patches.mean() if unreadable_patches.size else 1).encode()
        cache.put(key, unreadable_fraction)
    return float(unreadable_fraction) <= MAX_UNREADABLE_FRACTION
