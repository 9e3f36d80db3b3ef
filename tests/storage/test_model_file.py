import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellqc import api
from cellqc.core.errors import IncompatibleModelError
from cellqc.extraction.recipes import encode_recipe
from cellqc.registry import Part, Recipe
from tests.conftest import write_stripes


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    api.save_model(api.train(write_stripes(directory / "data"), "texture"), directory / "model")
    return directory / "model"


def rewrite_member(model_path, path, member, transform):
    with (
        zipfile.ZipFile(model_path) as source_archive,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target_archive,
    ):
        for name in source_archive.namelist():
            target_archive.writestr(
                name, transform(source_archive.read(name)) if name == member else source_archive.read(name)
            )
    return path


def rewrite_header(model_path, path, **changes):
    return rewrite_member(model_path, path, "model.json", lambda text: json.dumps(json.loads(text) | changes))


def test_load_model_rejects_newer_format(model_path, tmp_path):
    with pytest.raises(IncompatibleModelError, match="newer CellQC"):
        api.load_model(rewrite_header(model_path, tmp_path / "m", format=99, card="changed"))


def test_load_model_rejects_unregistered_method(model_path, tmp_path):
    recipe = encode_recipe(Recipe("x", "", (Part("builtins:print"),), Part("x")))
    with pytest.raises(IncompatibleModelError, match="builtins:print"):
        api.load_model(rewrite_header(model_path, tmp_path / "m", recipe=recipe))


def test_load_model_rejects_pickled_array(model_path, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with pytest.raises(IncompatibleModelError):
        api.load_model(rewrite_member(model_path, tmp_path / "m", "labels.npy", lambda _: pickled.getvalue()))


def test_load_model_rejects_excessive_compression_ratio(model_path, tmp_path):
    with pytest.raises(IncompatibleModelError, match="unpacks to"):
        api.load_model(rewrite_member(model_path, tmp_path / "m", "values.npy", lambda _: bytes(60_000_000)))


@given(st.floats(0, 0.999))
def test_load_model_rejects_truncated_file(model_path, tmp_path, fraction):
    file_bytes = model_path.read_bytes()
    (tmp_path / "m").write_bytes(file_bytes[: int(fraction * len(file_bytes))])
    with pytest.raises(IncompatibleModelError, match="again"):
        api.load_model(tmp_path / "m")


@settings(max_examples=120)
@given(st.data())
def test_load_model_loads_or_rejects_mutated_header(model_path, tmp_path, data):
    with zipfile.ZipFile(model_path) as archive:
        header = container = json.loads(archive.read("model.json"))
    while True:
        key = data.draw(
            st.sampled_from(list(container) if isinstance(container, dict) else range(len(container)))
        )
        if not (isinstance(container[key], dict | list) and container[key] and data.draw(st.booleans())):
            break
        container = container[key]
    container[key] = data.draw(st.sampled_from([None, -1, 0, 1e308, "", "x", [], {}, ["x"], {"x": 1}, True]))
    with suppress(IncompatibleModelError):
        model = api.load_model(rewrite_header(model_path, tmp_path / "m", **header))
        assert model.grade_vectors(["a"], model.features.values[:1])[0].grade in model.classes
