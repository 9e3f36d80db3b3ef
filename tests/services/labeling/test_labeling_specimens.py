"""Labeling by specimen, on synthetic scenes with stubbed cell maps, so that no encoder is needed."""

import cv2
import numpy as np
import pytest

from cellqc.features.specimen import BACKGROUND, COMPACT
from cellqc.services.inputs.importing import import_images
from cellqc.services.labeling import rounds, specimens, starter_queue
from cellqc.services.labeling.agreement import compute_annotator_agreement
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.pool_labels import PoolLabels, count_unlabeled_samples
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.labeling.starter import StarterSuggestion, StarterSuggestions
from cellqc.storage.workspace import Workspace

GRADES, SCENE_COUNT = ("good", "bad"), 10


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    """Two overlapping fields of each scene. The grade determines the texture."""
    directory = tmp_path_factory.mktemp("fields")
    for seed in range(SCENE_COUNT):
        noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(160, 320)), (0, 0), 1.5 + seed % 2)
        scene = np.clip(128 + 30 * noise / noise.std(), 0, 255).astype(np.uint8)
        for suffix, left in (("left", 0), ("right", 120)):
            cv2.imwrite(str(directory / f"{seed}{suffix}.png"), scene[:, left : left + 200])
    return directory


@pytest.fixture
def cell_map(monkeypatch):
    """The cell map of every field. It starts as one colony that fills the frame."""
    cell_map = np.full((40, 50), COMPACT, np.uint8)
    monkeypatch.setattr(specimens, "computes_field_tokens", lambda *_: True)
    monkeypatch.setattr(specimens, "load_cell_maps", lambda sources, *_: [cell_map] * len(sources))
    return cell_map


@pytest.fixture
def project(image_directory, cell_map):
    project = Workspace().create_project("Colonies", GRADES, recipe="texture", groups="none")
    import_images(project, paths=[image_directory], author="Ann", with_labels=False)
    return project


def answer_entry(session, entry):
    grade = GRADES[int(session.project.samples.get(entry["sample"]).name[0]) % 2]
    session.label_samples(dict.fromkeys(entry["fields"], grade))


def test_labeling_session_counts_checks_undo_and_machine_labels_by_specimen(project):
    pool, ann, bo = ensure_pool(project), LabelingSession(project, "Ann"), LabelingSession(project, "Bo")
    queue, second_queue = (session.build_queue(pool).queue for session in (ann, bo))
    assert sorted(
        sorted(project.samples.get(field).name for field in entry["fields"]) for entry in queue
    ) == [[f"{seed}left.png", f"{seed}right.png"] for seed in range(SCENE_COUNT)]
    checks = [entry for entry in queue if entry["reason"] == "check"]
    queries = [entry for entry in queue if entry not in checks]
    for entry in checks + queries[:6]:
        answer_entry(ann, entry)
    assert ann.undo_step().sample_ids == queries[5]["fields"]
    blind_flags = sorted(label.blind for label in project.labels.get_answers().values())
    assert (blind_flags, count_unlabeled_samples(project, pool)) == ([False] * 10 + [True] * 4, 3)

    rounds.run_round(project, author="Ann")
    labeling_round, machine_labels = rounds.get_latest_round(project), project.labels.get_machine_labels()
    assert (labeling_round.label_count, labeling_round.check_count) == (7, 2)
    assert len(machine_labels) == 2 * labeling_round.machine_label_count > 0

    assert [entry for entry in second_queue if entry["reason"] == "check"] == checks
    for entry in checks:
        answer_entry(bo, entry)
    (agreement,) = compute_annotator_agreement(PoolLabels.load(project, pool).annotator_labels)
    assert agreement.shared_count == 2


def test_build_queue_follows_the_starter_model_except_on_checks(project, monkeypatch):
    pool = ensure_pool(project)
    suggestions = tuple(
        StarterSuggestion(tuple(project.samples.get(field).image_id for field in fields), "bad", 0.9)
        for fields in pool.mosaics.values()
    )
    monkeypatch.setattr(starter_queue, "get_starter_suggestions", lambda _: StarterSuggestions(suggestions))
    queue, check_ids = (
        LabelingSession(project, "Ann").build_queue(pool).queue,
        pool.sample_ids[pool.check_rows],
    )
    expected_ids = [sample_id for sample_id in pool.mosaics if sample_id not in check_ids]
    assert [entry["sample"] for entry in queue if entry["reason"] != "check"][:3] == expected_ids[:3]
    assert {entry["sample"]: entry.get("suggestion") for entry in queue} == {
        sample_id: None if sample_id in check_ids else "bad" for sample_id in pool.mosaics
    }


def test_ensure_pool_splits_a_mosaic_only_while_its_labels_differ(project):
    session, pool = LabelingSession(project, "Ann"), ensure_pool(project)
    first_id, second_id = session.build_queue(pool).queue[0]["fields"]
    session.label_samples({second_id: "bad"})
    assert PoolLabels.load(project, ensure_pool(project)).human_labels[first_id].name == "bad"
    for class_name in ("good", None):
        session.label_samples({first_id: class_name})
        assert {first_id, second_id} <= ensure_pool(project).row_by_sample_id.keys()
        assert session.needs_queue(ensure_pool(project))
        session.undo_step()
        assert len(ensure_pool(project).sample_ids) == SCENE_COUNT


def test_ensure_pool_keeps_the_fields_of_a_tile_scan_in_one_group(project, cell_map):
    cell_map[17:23] = BACKGROUND
    pool = ensure_pool(project)
    assert (len(pool.sample_ids), len(set(pool.groups))) == (2 * SCENE_COUNT, SCENE_COUNT)
