import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from cellqc.core.errors import IncompatibleModelError
from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.io.image_data import ImageData
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder, load_pretrained_segmenter
from cellqc.segmentation.trainable import fitting, guidance
from cellqc.segmentation.trainable.classes import parse_classes
from cellqc.segmentation.trainable.clustering import cluster_patches, create_cluster_mask
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.training_patches import TrainingPatches, sample_training_patches
from cellqc.storage import pixel_classifier_file
from tests.map_classes import DEFAULT_CLASSES


def test_pixel_classifier_finds_differentiated_cells_in_unseen_field(fields, pixel_classifier):
    segmentation = pixel_classifier.segment(fields[3].image)
    predicted_mask, true_mask = segmentation.labels == 3, fields[3].truth == 3
    assert (predicted_mask & true_mask).sum() / (predicted_mask | true_mask).sum() > 0.65
    assert segmentation.differentiated_fraction == pytest.approx(0.3, abs=0.07)


def test_pixel_classifier_without_annotations_matches_pretrained_segmenter(fields):
    segmentation, pretrained_segmentation = (
        segmenter.segment(fields[0].image)
        for segmenter in (fit_pixel_classifier([], DEFAULT_CLASSES), load_pretrained_segmenter())
    )
    assert (segmentation.labels != np.uint8([0, 1, 2, 4])[pretrained_segmentation.labels]).mean() < 1e-3
    assert segmentation.differentiated_fraction is None
    assert segmentation.is_uncertain == pretrained_segmentation.is_uncertain


def test_pixel_classifier_ignores_unannotated_class(fields, pixel_classifier):
    three_class_classifier = fit_pixel_classifier(
        [field.patches for field in fields[:3]], DEFAULT_CLASSES[:3]
    )
    assert (
        three_class_classifier.segment(fields[3].image).labels
        != pixel_classifier.segment(fields[3].image).labels
    ).mean() < 1e-3


def test_pixel_classifier_applies_single_stroke_and_keeps_other_classes(fields):
    field = fields[0]
    stroke = field.annotations * (field.annotations == 3)
    segmentation = fit_pixel_classifier(
        [sample_training_patches(field.tokens, stroke)], DEFAULT_CLASSES
    ).segment(field.image)
    assert (segmentation.labels[stroke > 0] == 3).mean() > 0.8
    assert (segmentation.labels == field.truth)[field.truth < 3].mean() > 0.85


@pytest.mark.parametrize(("cover", "class_id"), [(0, 2), (1, 1)])
def test_pixel_classifier_overrides_confident_pretrained_prediction(encoder, cover, class_id):
    image = ImageData.from_array(generate_culture_field(9, (140, 140), confluence=cover).pixels)
    stroke = np.zeros(image.shape, np.uint8)
    stroke[60:75, 30:110] = class_id
    segmentation = fit_pixel_classifier(
        [sample_training_patches(get_field_tokens(image, get_pretrained_encoder()), stroke)], DEFAULT_CLASSES
    ).segment(image)
    assert (segmentation.labels[stroke > 0] == class_id).mean() > 0.8


@pytest.fixture(scope="module")
def uniform_field(encoder):
    return ImageData.from_array(generate_culture_field(5, (336, 336), confluence=1, artifact_level=0).pixels)


def test_pixel_classifier_generalizes_stroke_over_uniform_field(uniform_field):
    stroke = np.zeros(uniform_field.shape, np.uint8)
    stroke[150:160, 80:240] = 3
    pixel_classifier = fit_pixel_classifier(
        [sample_training_patches(get_field_tokens(uniform_field, get_pretrained_encoder()), stroke)],
        DEFAULT_CLASSES,
    )
    assert pixel_classifier.segment(uniform_field).differentiated_fraction > 0.6


def test_pixel_classifier_measures_confluence_without_background_class(fields):
    patch_sets = [
        sample_training_patches(field.tokens, np.uint8([0, 0, 1, 2])[field.annotations])
        for field in fields[:3]
    ]
    segmentation = fit_pixel_classifier(patch_sets, DEFAULT_CLASSES[1:3]).segment(fields[3].image)
    assert segmentation.confluence == pytest.approx((fields[3].truth > 1).mean(), abs=0.08)


def test_pool_patches_keeps_small_correction_whole(fields):
    small_stroke = np.zeros((200, 260), np.uint8)
    small_stroke[100:110, 100:110] = 4
    small_patches = sample_training_patches(fields[0].tokens, small_stroke)
    pooled = fitting._pool_patches([fields[1].patches] * 50 + [small_patches])
    assert (pooled.class_ids > 0).sum() <= fitting.MAX_ANNOTATED_PATCHES
    assert (pooled.class_ids == 4).sum() == (small_patches.class_ids == 4).sum() > 0


def test_training_patches_round_trip_gives_same_classifier(fields, pixel_classifier):
    patch_sets = [TrainingPatches.from_bytes(field.patches.to_bytes()) for field in fields[:3]]
    assert fit_pixel_classifier(patch_sets, DEFAULT_CLASSES).provenance == pixel_classifier.provenance


def test_cross_validate_pixel_classifier_scores_out_of_fold(fields):
    patch_sets = [field.patches for field in fields]
    assert guidance.cross_validate_pixel_classifier(patch_sets[:1], DEFAULT_CLASSES) is None
    score = guidance.cross_validate_pixel_classifier(patch_sets, DEFAULT_CLASSES)
    assert score.agreement > 0.8
    assert score.by_class[3] is None
    # A classifier could memorize each field, but their labels contradict each other.
    swapped = sample_training_patches(fields[1].tokens, np.uint8([0, 3, 1, 2])[fields[1].annotations])
    assert guidance.cross_validate_pixel_classifier([patch_sets[0], swapped], DEFAULT_CLASSES).agreement < 0.4


def test_cluster_patches_separates_background_from_cells(fields):
    cluster_labels, truth = cluster_patches(fields[0].tokens), fields[0].truth
    cluster_truths = [
        truth[create_cluster_mask(cluster_labels, cluster_id, truth.shape)]
        for cluster_id in np.unique(cluster_labels)
    ]
    assert (
        sum(np.bincount(true_labels).max() for true_labels in cluster_truths) / sum(map(len, cluster_truths))
        > 0.8
    )


def test_tile_pattern_affects_neither_clusters_nor_predictions(uniform_field):
    tokens = get_field_tokens(uniform_field, get_pretrained_encoder())
    assert (cluster_patches(tokens) == 1).mean() > 0.95
    annotations = np.zeros((48, 48), np.uint8)
    annotations[20], annotations[26] = 2, 3
    probabilities = fit_pixel_classifier(
        [sample_training_patches(tokens, annotations)], DEFAULT_CLASSES
    ).predict_probabilities(tokens)[..., 2]
    # The same rows of the tiles above and below.
    assert abs(probabilities[[10, 42]].mean() - probabilities[[4, 36]].mean()) < 0.25


def test_compute_field_uncertainties_ranks_unannotated_cell_type_highest(fields, pixel_classifier):
    feeders = ImageData.from_array(generate_culture_field(7, (200, 260), feeder_density=1.5).pixels)
    training_uncertainty, feeder_uncertainty = guidance.compute_field_uncertainties(
        pixel_classifier, [fields[0].tokens, get_field_tokens(feeders, get_pretrained_encoder())]
    )
    assert feeder_uncertainty > training_uncertainty


def test_infer_roles_from_patches_assigns_background_and_colony(fields):
    patch_sets = [
        sample_training_patches(field.tokens, np.uint8([0, 2, 3, 1])[field.annotations]) for field in fields
    ]
    assert guidance.infer_roles_from_patches(patch_sets, parse_classes("abc")) == {2: "ground", 3: "colony"}


@pytest.mark.parametrize("field_count", [0, 3])
def test_pixel_classifier_file_round_trips(fields, field_count, tmp_path):
    pixel_classifier = replace(
        fit_pixel_classifier([field.patches for field in fields[:field_count]], DEFAULT_CLASSES),
        name="Línea 7",
        version=3,
    )
    pixel_classifier_file.save_map(pixel_classifier, tmp_path / "map")
    restored = pixel_classifier_file.load_map(tmp_path / "map")
    assert (restored.name, restored.version, restored.provenance) == (
        "Línea 7",
        3,
        pixel_classifier.provenance,
    )
    assert np.array_equal(
        restored.segment(fields[3].image).labels, pixel_classifier.segment(fields[3].image).labels
    )


def replace_zip_member(data, name, edit):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source_zip,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target_zip,
    ):
        for member in source_zip.namelist():
            target_zip.writestr(
                member, edit(source_zip.read(member)) if member == name else source_zip.read(member)
            )
    return buffer.getvalue()


def create_header_edit(**changes):
    return lambda data: replace_zip_member(
        data, "map.json", lambda content: json.dumps(json.loads(content) | changes)
    )


def create_array_edit(**changes):
    def edit(content):
        return safetensors.numpy.save(safetensors.numpy.load(content) | changes)

    return lambda data: replace_zip_member(data, "correction.safetensors", edit)


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[:-100],
    "a changed byte": lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
    "newer": create_header_edit(format=pixel_classifier_file.FORMAT + 1),
    "other tokens": create_header_edit(tokens={"version": 0}),
    "an unknown role": create_header_edit(classes=[{"name": name, "role": "x"} for name in "abcd"]),
    "fewer classes": create_header_edit(classes=[{"name": name, "role": "colony"} for name in "ab"]),
    "narrow slopes": create_array_edit(slopes=np.zeros((7, 4), np.float32)),
    "not numbers": create_array_edit(offsets=np.full(4, np.nan, np.float32)),
    "no edges": lambda data: replace_zip_member(data, "edges.safetensors", lambda content: b"none"),
    "oversized": lambda data: replace_zip_member(
        data, "map.json", lambda content: content.ljust(pixel_classifier_file.MAX_PIXEL_CLASSIFIER_BYTES)
    ),
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_pixel_classifier_file_rejects_corrupt_data(pixel_classifier, corrupt):
    with pytest.raises(IncompatibleModelError):
        pixel_classifier_file.deserialize_pixel_classifier(
            corrupt(pixel_classifier_file.serialize_pixel_classifier(pixel_classifier)), "map"
        )
