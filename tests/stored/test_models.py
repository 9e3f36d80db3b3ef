"""Stored models and pixel classifiers, compared with the output of release 0.2.0 on the same synthetic
images.
"""

import io
import json
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from cellqc import api
from cellqc.core.cache import DiskCache
from cellqc.core.errors import IncompatibleModelError
from cellqc.extraction.extractor import iter_extracted_features
from cellqc.io.discovery import discover_images
from cellqc.io.region import ObjectMask
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.storage.pixel_classifier_file import (
    deserialize_pixel_classifier,
    load_map,
    serialize_pixel_classifier,
)

STORED_DIRECTORY = Path(__file__).parent
LATEST_RELEASE_DIRECTORY = STORED_DIRECTORY / "0.2.0"
ANOMALY_MODEL_PATH, PIXEL_CLASSIFIER_PATH = (
    LATEST_RELEASE_DIRECTORY / "synthetic-areas.cellqc",
    LATEST_RELEASE_DIRECTORY / "synthetic.cellqcmap",
)
DEGRADATIONS = {
    "blank": lambda pixels: np.full_like(pixels, 128),
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3),
    "saturated": lambda pixels: np.clip(pixels * 2.0, 0, 255).astype(np.uint8),
    "inverted": lambda pixels: 255 - pixels,
}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def grade_image(model, path, cache_directory):
    (features,) = iter_extracted_features(
        discover_images([path]), model.recipe, model.load_settings, DiskCache(cache_directory)
    )
    (result,) = model.grade_field(features)
    area = sum(int(ObjectMask.from_bytes(mask_bytes).mask.sum()) for mask_bytes in result.anomaly_masks)
    return {
        "status": result.status,
        "cause": result.cause,
        "grade": result.grade,
        "confidence": pytest.approx(result.confidence, abs=0.02),
        "area": pytest.approx(area, rel=0.25),
    }


def iter_key_mutations(document, free_form_keys=()):
    """Change `document` in place, once for each key to remove and each object to add one to."""
    document["surplus"] = 1
    yield "surplus"
    del document["surplus"]
    for key in list(document):
        value = document.pop(key)
        yield key
        document[key] = value
        child = value[0] if isinstance(value, list) and value else value
        if isinstance(child, dict) and key not in free_form_keys:
            yield from iter_key_mutations(child, free_form_keys)


@pytest.mark.parametrize("degradation", DEGRADATIONS)
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_model_grades_degraded_image_as_release_did(release, degradation, encoder, tmp_path):
    pixels = np.array(Image.open(STORED_DIRECTORY / release / "synthetic1.png"))
    save_synthetic_image(tmp_path / "image.png", DEGRADATIONS[degradation](pixels))
    model = api.load_model(STORED_DIRECTORY / release / "synthetic-default.cellqc")
    expected = read_json(STORED_DIRECTORY / release / "grades.json")[degradation]
    assert grade_image(model, tmp_path / "image.png", tmp_path / "cache") == expected
    assert degradation == "inverted" or (expected["status"], expected["cause"]) == ("review", degradation)


def test_model_detects_anomaly_as_release_did(encoder, tmp_path):
    expected = read_json(LATEST_RELEASE_DIRECTORY / "grades.json")["synthetic-foreign"]
    assert expected["cause"] == "unusual_area"
    assert (
        grade_image(
            api.load_model(ANOMALY_MODEL_PATH), LATEST_RELEASE_DIRECTORY / "synthetic-foreign.png", tmp_path
        )
        == expected
    )


def test_pixel_classifier_measures_as_release_did(encoder, workspace_path):
    (measured,) = api.measure_fields(
        LATEST_RELEASE_DIRECTORY / "synthetic-foreign.png", map=PIXEL_CLASSIFIER_PATH
    )
    row = measured.field_row()
    (expected,) = read_json(LATEST_RELEASE_DIRECTORY / "map-measurements.json")
    assert {column: row[column] for column in expected} == {
        column: pytest.approx(value, rel=0.02, abs=0.005) if isinstance(value, float) else value
        for column, value in expected.items()
    }


def test_save_model_writes_what_release_wrote(tmp_path):
    api.save_model(api.load_model(ANOMALY_MODEL_PATH), tmp_path / "model")
    members, expected = read_members(tmp_path / "model"), read_members(ANOMALY_MODEL_PATH)
    header = json.loads(members.pop("model.json"))
    assert (header.pop("specimen_model"), header["card"].pop("specimens")) == (None, None)
    assert (header.pop("review_policy"), header["card"].pop("input_failure_rate")) == (2, 0)
    assert header | {"format": 2, "first_format": False} == json.loads(expected.pop("model.json"))
    assert members == expected


def test_save_model_keeps_review_policy_of_format_1(tmp_path):
    model = api.load_model(STORED_DIRECTORY / "0.1.0" / "synthetic-default.cellqc")
    api.save_model(model, tmp_path / "model")
    assert model.review_policy.version == api.load_model(tmp_path / "model").review_policy.version == 1
    assert api.load_model(ANOMALY_MODEL_PATH).review_policy.version == 2


def test_serialize_pixel_classifier_writes_what_release_wrote():
    assert read_members(
        io.BytesIO(serialize_pixel_classifier(load_map(PIXEL_CLASSIFIER_PATH)))
    ) == read_members(PIXEL_CLASSIFIER_PATH)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_load_model_rejects_unknown_or_missing_key(release, tmp_path):
    members = read_members(STORED_DIRECTORY / release / "synthetic-default.cellqc")
    header = json.loads(members["model.json"])
    # Format 1 let a recipe leave these out.
    optional_keys = {"settings", "steps", "regions"} if release == "0.1.0" else set()
    for key in iter_key_mutations(header, ("settings", "counts", "versions")):
        if key not in optional_keys:
            with pytest.raises(IncompatibleModelError):
                api.load_model(write_members(tmp_path / "m", members | {"model.json": json.dumps(header)}))


def test_load_model_rejects_unknown_or_missing_array(tmp_path):
    members = read_members(ANOMALY_MODEL_PATH)
    for name in [name for name in members if name.endswith(".npy")]:
        without_member = {key: content for key, content in members.items() if key != name}
        for mutated in without_member, members | {name.replace(".npy", "_2.npy"): members[name]}:
            with pytest.raises(IncompatibleModelError):
                api.load_model(write_members(tmp_path / "m", mutated))


def test_load_map_rejects_unknown_or_missing_key():
    members = read_members(PIXEL_CLASSIFIER_PATH)
    header = json.loads(members["map.json"])
    for _ in iter_key_mutations(header):
        mutated = write_members(io.BytesIO(), members | {"map.json": json.dumps(header)})
        with pytest.raises(IncompatibleModelError):
            deserialize_pixel_classifier(mutated.getvalue(), "The map")
