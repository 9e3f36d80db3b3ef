"""An image whose properties, segmentation, object masks and features are computed once and cached."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cellqc.core.cache import DiskCache, build_cache_key, build_image_cache_key
from cellqc.core.cached_property import lockless_cached_property
from cellqc.core.errors import UnreadableImageError
from cellqc.core.filesystem import FILE_CHANGED_MESSAGE, compute_file_hash, translate_read_errors
from cellqc.encoders.base import Encoder, get_default_encoder
from cellqc.encoders.field_tokens import FieldTokens, get_field_tokens, get_tokens_provenance
from cellqc.extraction.provenance import Provenance, build_provenance
from cellqc.extraction.token_sources import find_token_source
from cellqc.features import patch_features
from cellqc.features.image_quality import ImageQuality, get_quality_metrics, measure_image_quality
from cellqc.features.matrix import FeatureMatrix, describe_regions
from cellqc.features.quality_metrics import QualityMetrics
from cellqc.io.fingerprint import compute_fingerprint
from cellqc.io.formats import open_stacks
from cellqc.io.image_data import ImageData
from cellqc.io.loader import load_image
from cellqc.io.previews import THUMBNAIL_SIDE_PX, create_preview, encode_jpeg
from cellqc.io.region import ObjectMask, Region, memoize_on
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.io.synthetic_marker import is_synthetic
from cellqc.registry import DEFAULT_SEGMENTER, Part
from cellqc.segmentation.dispatch import segment_objects, select_semantic_segmenter
from cellqc.segmentation.semantic.result import SemanticSegmentation, SemanticSegmenter, TwoStageSegmenter

PROPERTIES_VERSION = 3
_HUGE_IMAGE_PIXEL_COUNT = 25_000_000
_HUGE_IMAGE_LOCK = threading.RLock()


@dataclass(frozen=True)
class ImageProperties:
    """What a model checks about a field, apart from its features."""

    fingerprint: str
    shape: tuple[int, int]
    pixel_size_um: float | None
    is_synthetic: bool
    # Measured before overlay removal, as models of format 1 require.
    raw_metrics: QualityMetrics
    quality: ImageQuality


@lru_cache(maxsize=64)
def _hash_file_version(path: Path, *version: int) -> str:
    return compute_file_hash(path)


def _get_content_hash(path: Path | None) -> str:
    """Return the file's hash, or "" for None. It is memoized, so a file of many planes is hashed once."""
    if path is None:
        return ""
    stat = path.stat()
    return _hash_file_version(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)


def _encode_properties(properties: ImageProperties) -> dict[str, Any]:
    def encode_metrics(metrics: QualityMetrics) -> dict[str, float]:
        return {
            "contrast": metrics.contrast,
            "structure": metrics.structure,
            "saturated": metrics.saturated_fraction,
            "focus": metrics.focus,
        }

    quality = properties.quality
    return {
        "fingerprint": properties.fingerprint,
        "shape": properties.shape,
        "pixel_size_um": properties.pixel_size_um,
        "synthetic": properties.is_synthetic,
        "condition": encode_metrics(properties.raw_metrics),
        "look": {
            "condition": encode_metrics(quality.metrics),
            "brightness": quality.brightness,
            "marked": quality.overlay_fraction,
        },
    }


def _decode_properties(stored: dict[str, Any]) -> ImageProperties:
    def decode_metrics(metrics: dict[str, float]) -> QualityMetrics:
        return QualityMetrics(
            contrast=metrics["contrast"],
            structure=metrics["structure"],
            saturated_fraction=metrics["saturated"],
            focus=metrics["focus"],
        )

    quality = stored["look"]
    return ImageProperties(
        fingerprint=stored["fingerprint"],
        shape=tuple(stored["shape"]),
        pixel_size_um=stored["pixel_size_um"],
        is_synthetic=stored["synthetic"],
        raw_metrics=decode_metrics(stored["condition"]),
        quality=ImageQuality(
            metrics=decode_metrics(quality["condition"]),
            brightness=quality["brightness"],
            overlay_fraction=quality["marked"],
        ),
    )


class CachedImage:
    """A field that is decoded only on a cache miss.

    Parallel workers use it as a context manager. A lock then admits one huge image at a time, because
    several stitched wells would exhaust a laptop's memory.
    """

    def __init__(self, source: ImageSource, load_settings: LoadSettings, cache: DiskCache) -> None:
        self.source, self.load_settings, self.cache = source, load_settings, cache
        self._exit_stack: ExitStack | None = None

    def __enter__(self) -> "CachedImage":
        self._exit_stack = ExitStack()
        return self

    def __exit__(self, *exception_info: object) -> None:
        vars(self).pop("image", None)
        if self._exit_stack:
            self._exit_stack.close()

    @lockless_cached_property
    def image(self) -> ImageData:
        if self._exit_stack and _is_huge(self.source):
            self._exit_stack.enter_context(_HUGE_IMAGE_LOCK)
        image = load_image(self.source, self.load_settings)
        if self._content_hashes != self._read_content_hashes():
            raise UnreadableImageError(FILE_CHANGED_MESSAGE)
        return image

    def get_or_compute(self, compute: Callable[[], bytes], *key_parts: Any) -> bytes:
        """Return the cached result of `compute`. `key_parts` is JSON data for everything but the image
        that determines it.
        """
        key = self._build_cache_key(*key_parts)
        if (value := self.cache.get(key)) is None:
            value = compute()
            self.cache.put(key, value)
        return value

    def get_properties(self) -> ImageProperties:
        def compute_properties() -> bytes:
            image, has_synthetic_marker = self.image, is_synthetic(self.source.path)
            properties = ImageProperties(
                compute_fingerprint(image),
                image.shape,
                image.pixel_size_um,
                has_synthetic_marker,
                get_quality_metrics(image),
                measure_image_quality(image),
            )
            # Cache the thumbnail while the pixels are decoded.
            self.get_thumbnail()
            return json.dumps(_encode_properties(properties)).encode()

        # The version of the tokens also covers overlay removal, on which the quality metrics depend.
        stored = json.loads(
            self.get_or_compute(
                compute_properties, "facts", PROPERTIES_VERSION, get_tokens_provenance(get_default_encoder())
            )
        )
        return _decode_properties(stored)

    def get_thumbnail(self) -> bytes:
        return self.get_or_compute(
            lambda: encode_jpeg(create_preview(self.image, THUMBNAIL_SIDE_PX, enlarge=True)), "thumbnail"
        )

    def get_tokens(self, encoder: Encoder, store_in_cache: bool = False) -> FieldTokens:
        """Return the field's patch tokens. They take 8 MB, so set `store_in_cache` only for a field that
        is being annotated.
        """
        if token_source := find_token_source(self.source.path, encoder):
            return token_source.load_tokens(self.source.path, encoder)
        key = self._build_cache_key("tokens", get_tokens_provenance(encoder))
        if stored := self.cache.get(key):
            return FieldTokens.from_bytes(stored)
        tokens = get_field_tokens(self.image, encoder)
        if store_in_cache:
            self.cache.put(key, tokens.to_bytes())
        return tokens

    def needs_encoder(self, encoder: Encoder) -> bool:
        """Whether `encoder` has to run to give the field's tokens."""
        key = self._build_cache_key("tokens", get_tokens_provenance(encoder))
        return not (find_token_source(self.source.path, encoder) or self.cache.get(key))

    def get_patch_features(self, encoder: Encoder, grid: Sequence[int] | None = None) -> FieldTokens:
        """Return the reduced tokens for anomaly detection, on `grid` or else on the default grid."""

        def compute_patches() -> bytes:
            semantic_segmenter = select_semantic_segmenter(Part(DEFAULT_SEGMENTER))
            if (
                grid is None
                and semantic_segmenter
                and semantic_segmenter.encoder == encoder
                and isinstance(semantic_segmenter, TwoStageSegmenter)
            ):
                # The tokens are in memory now, so measuring this field later need not encode it again.
                self._get_logits(semantic_segmenter, encoder)
            return patch_features.compute_patch_features(self.image, encoder, grid).to_bytes()

        return FieldTokens.from_bytes(
            self.get_or_compute(
                compute_patches, "patches", patch_features.VERSION, get_tokens_provenance(encoder), grid
            )
        )

    def get_segmentation(self, semantic_segmenter: SemanticSegmenter) -> SemanticSegmentation:

        def compute_segmentation() -> bytes:
            if (encoder := semantic_segmenter.encoder) is None:
                return semantic_segmenter.segment(self.image).to_bytes()
            if isinstance(semantic_segmenter, TwoStageSegmenter):
                return semantic_segmenter.segment_from_logits(
                    self.image, self._get_logits(semantic_segmenter, encoder)
                ).to_bytes()
            return semantic_segmenter.segment(self.image, self.get_tokens(encoder)).to_bytes()

        key_parts = "map", build_provenance(self.load_settings, semantic_segmenter=semantic_segmenter)
        return memoize_on(
            self,
            build_cache_key(key_parts),
            lambda: SemanticSegmentation.from_bytes(self.get_or_compute(compute_segmentation, *key_parts)),
        )

    def get_object_masks(
        self, segmenter: Part, semantic_segmenter: SemanticSegmenter | None = None
    ) -> tuple[bytes, ...]:
        """Return the serialized masks supplied with the source, or else those of `segmenter`.

        `semantic_segmenter` replaces the segmenter's own, if it accepts a replacement.
        """
        semantic_segmenter = select_semantic_segmenter(segmenter, semantic_segmenter)

        def compute_masks() -> bytes:
            object_masks = segment_objects(
                self.image,
                segmenter,
                self.get_segmentation(semantic_segmenter) if semantic_segmenter else None,
            )
            return json.dumps([object_mask.to_bytes().hex() for object_mask in object_masks]).encode()

        if self.source.object_masks:
            return self.source.object_masks
        stored = self.get_or_compute(
            compute_masks,
            "outlines",
            build_provenance(self.load_settings, segmenter, semantic_segmenter=semantic_segmenter),
        )
        return tuple(map(bytes.fromhex, json.loads(stored)))

    def get_features(
        self,
        descriptors: Sequence[Part],
        serialized_masks: tuple[bytes, ...],
        precomputed: Mapping[int, FeatureMatrix] | None = None,
    ) -> FeatureMatrix:
        """`precomputed` replaces the output of the descriptors at its keys, which index `descriptors`."""
        regions: list[Region] = []

        def compute_vectors(descriptor: Part) -> bytes:
            if not regions:
                regions.extend(
                    [
                        Region(self.image, ObjectMask.from_bytes(serialized_mask))
                        for serialized_mask in serialized_masks
                    ]
                    or [Region(self.image)]
                )
            return describe_regions(regions, descriptor).to_bytes()

        masks_key = build_cache_key([serialized_mask.hex() for serialized_mask in serialized_masks])
        row_count = len(serialized_masks) or 1
        columns = [np.empty((row_count, 0), np.float32)]
        blocks: list[tuple[str, int]] = []
        for index, descriptor in enumerate(descriptors):
            features = (precomputed or {}).get(index) or FeatureMatrix.from_bytes(
                self.get_or_compute(
                    partial(compute_vectors, descriptor),
                    masks_key,
                    build_provenance(self.load_settings, None, [descriptor]),
                ),
                row_count,
            )
            blocks += features.blocks
            columns.append(features.values)
        return FeatureMatrix(np.hstack(columns), tuple(blocks))

    def _get_logits(self, segmenter: TwoStageSegmenter, encoder: Encoder) -> bytes:
        return self.get_or_compute(
            lambda: segmenter.compute_logits(self.get_tokens(encoder)),
            "reading",
            segmenter.get_logits_provenance(),
        )

    @lockless_cached_property
    def _pixels_provenance(self) -> Provenance:
        return build_provenance(self.load_settings)

    def _build_cache_key(self, *key_parts: Any) -> str:
        return build_image_cache_key(
            *self._content_hashes, self.source.plane, self._pixels_provenance, key_parts
        )

    @lockless_cached_property
    def _content_hashes(self) -> tuple[str, str]:
        return self._read_content_hashes()

    def _read_content_hashes(self) -> tuple[str, str]:
        source = self.source
        with translate_read_errors():
            return self.source.content_hashes or (
                _get_content_hash(source.path),
                _get_content_hash(source.nucleus_path),
            )


def _is_huge(source: ImageSource) -> bool:
    with open_stacks(source.path) as stacks:
        return max(stack.height * stack.width for stack in stacks) > _HUGE_IMAGE_PIXEL_COUNT
