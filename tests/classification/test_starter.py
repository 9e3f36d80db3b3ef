"""The starter model and its file, on synthetic measurements."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from cellqc.classification.starter import fit_starter_model
from cellqc.core.errors import IncompatibleModelError
from cellqc.features import colony_morphology
from cellqc.features.colony_morphology import ColonyMorphology
from cellqc.features.specimen import Specimen
from cellqc.registration.mosaic import MosaicLayout
from cellqc.storage.starter import STARTER_MODEL_PATH, load_starter_model, save_starter_model

RNG, IS_BAD = np.random.default_rng(0), np.arange(40) % 2 == 1
VALUES, TEXTURES = RNG.uniform(0.1, 0.6, (40, 6)) + 0.1 * IS_BAD[:, None], RNG.normal(size=(40, 30))
SPECIMENS = [
    Specimen(MosaicLayout((row,), ((0, 0),), ((8, 8),)), ColonyMorphology(*values**2), np.ones(1), 1)
    for row, values in enumerate(VALUES)
]


@pytest.fixture(scope="module")
def model():
    return fit_starter_model(SPECIMENS, IS_BAD, np.arange(40), TEXTURES)


def test_saved_starter_model_matches_scikit_learn(model, tmp_path):
    save_starter_model(model, tmp_path / "starter.json")
    loaded_model = load_starter_model(tmp_path / "starter.json")
    expected = LogisticRegression().fit(scale(VALUES), IS_BAD).predict_proba(scale(VALUES))[:, 1]
    assert list(map(loaded_model.predict_bad_probability, SPECIMENS)) == pytest.approx(expected, abs=1e-3)
    assert loaded_model.domain.max_distance == pytest.approx(model.domain.max_distance, abs=1e-4)


def test_predict_bad_probability_imputes_the_mean_for_nan(model):
    morphology = SPECIMENS[0].morphology
    missing, imputed = (
        model.predict_bad_probability(replace(SPECIMENS[0], morphology=replace(morphology, elongation=value)))
        for value in (np.nan, VALUES[:, -1].mean() ** 2)
    )
    assert missing == pytest.approx(imputed)


def test_training_domain_contains_new_samples_and_excludes_shifted_ones(model):
    samples = np.random.default_rng(1).normal(size=(200, 1, 30))
    assert np.mean([model.domain.contains(sample) for sample in samples]) > 0.85
    assert not any(model.domain.contains(sample + 2) for sample in samples)


def test_load_starter_model_rejects_changed_provenance(model, tmp_path, monkeypatch):
    save_starter_model(model, tmp_path / "starter.json")
    monkeypatch.setattr(colony_morphology, "VERSION", colony_morphology.VERSION + 1)
    with pytest.raises(IncompatibleModelError):
        load_starter_model(tmp_path / "starter.json")


def test_bundled_starter_model_is_current_credited_and_small():
    assert "Mamaeva" in load_starter_model().training_data
    assert len(json.dumps(json.loads(STARTER_MODEL_PATH.read_bytes()))) < 6000
