import csv
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError
from cellqc.demo.synthetic.colonies import generate_colony_field
from cellqc.evaluation.labeling_round import SemiSupervisedMethod, encode_method
from cellqc.io.region import ObjectMask
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.labeling import round_history, rounds
from cellqc.services.labeling.agreement import (
    compute_annotator_agreement,
    export_labels_csv,
    find_disagreements,
)
from cellqc.services.labeling.label_check import check_project_labels
from cellqc.services.labeling.pool import ensure_pool, find_pool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.workspace import Workspace

GRADES = "good", "bad"


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fields")
    for index in range(60):
        save_synthetic_image(
            directory / f"{index}.png",
            generate_colony_field(GRADES[index % 2], index, (96, 128), has_feeders=False).pixels,
        )
    return directory


@pytest.fixture
def project(image_directory, request):
    project = Workspace().create_project(request.node.name, GRADES, recipe="texture", groups="none")
    import_images(project, paths=[image_directory], author="Ann", with_labels=False)
    return project


def get_true_class(project, sample_id):
    return GRADES[int(project.samples.get(sample_id).name.removesuffix(".png")) % 2]


def label_next_queue(project, author="Ann"):
    session = LabelingSession(project, author)
    for entry in session.build_queue(ensure_pool(project)).queue:
        session.label_samples({entry["sample"]: get_true_class(project, entry["sample"])})
    return session


def load_pool_labels(project):
    return PoolLabels.load(project, ensure_pool(project))


def snapshot_labels(project):
    return {
        label.sample_id: (label.name, label.origin, label.confidence, label.blind)
        for label in project.labels.get_current().values()
    }


def test_build_queue_gives_checks_no_suggestion_or_machine_label(project):
    session = label_next_queue(project)
    rounds.run_round(project, author="Ann")
    pool = ensure_pool(project)
    assert len(load_pool_labels(project).check_rows) == 4
    assert load_pool_labels(project).machine_labels.keys().isdisjoint(pool.sample_ids[pool.check_rows])
    assert all(
        ("suggestion" in entry) == (entry["reason"] != "check") for entry in session.build_queue(pool).queue
    )


def test_build_queue_covers_every_image_once(project):
    session = LabelingSession(project, "Ann")
    skipped_id = session.build_queue(ensure_pool(project)).queue[0]["sample"]
    session.skip_samples([skipped_id])
    assert skipped_id not in [entry["sample"] for entry in label_next_queue(project).load_state().queue]
    while label_next_queue(project).load_state().queue:
        pass
    assert len(project.labels.get_history()) == len(load_pool_labels(project).human_labels) == 60


def test_label_samples_excludes_accepted_suggestion_from_scoring(project):
    session = label_next_queue(project)
    first_id, second_id = ensure_pool(project).sample_ids[load_pool_labels(project).check_rows[:2]].tolist()
    session.label_samples(
        {first_id: "good", second_id: "bad"}, shown_suggestions={first_id: "good", second_id: "good"}
    )
    assert [
        load_pool_labels(project).human_labels[sample_id].origin for sample_id in (first_id, second_id)
    ] == ["accepted", "person"]
    assert first_id not in ensure_pool(project).sample_ids[load_pool_labels(project).check_rows]


def test_undo_step_reverts_every_operation(project):
    session = label_next_queue(project)
    rounds.run_round(project, author="Ann")
    labeled_id, machine_labeled_id = (
        next(iter(load_pool_labels(project).human_labels)),
        next(iter(load_pool_labels(project).machine_labels)),
    )
    pending_entries = session.build_queue(ensure_pool(project)).pending_entries
    labels_before = snapshot_labels(project)
    session.label_samples({labeled_id: "new class", pending_entries[0]["sample"]: "bad"})
    session.label_samples({labeled_id: None})
    session.skip_samples([pending_entries[1]["sample"]])
    session.reject_machine_labels([machine_labeled_id])
    for _ in range(4):
        assert snapshot_labels(project) != labels_before
        LabelingSession(project, "Ann").undo_step()
    assert (snapshot_labels(project), session.load_state().pending_entries) == (
        labels_before,
        pending_entries,
    )
    session.undo_step()
    assert len(session.load_state().pending_entries) == len(pending_entries) + 1


@pytest.mark.parametrize(
    "method",
    [SemiSupervisedMethod("yatsi"), SemiSupervisedMethod("self-training", "sigdel-nb", is_repeated=True)],
)
def test_roll_back_round_restores_previous_labels(project, method):
    label_next_queue(project)
    initial_labels = snapshot_labels(project)
    rounds.run_round(project, author="Ann")
    first_round_labels = snapshot_labels(project)
    rounds.run_round(project, author="Ann", method=encode_method(method))
    round_history.accept_machine_labels(project, load_pool_labels(project).machine_labels.values(), "Bo")
    assert not load_pool_labels(project).machine_labels
    with pytest.raises(InvalidParameterError):
        rounds.roll_back_round(project, 1, "Ann")
    rounds.roll_back_round(project, 2, "Ann")
    assert snapshot_labels(project) == first_round_labels != initial_labels
    rounds.roll_back_round(project, 1, "Ann")
    assert snapshot_labels(project) == initial_labels


def test_reject_machine_labels_persists_across_rounds_and_rollback(project):
    session = label_next_queue(project)
    rounds.run_round(project, author="Ann")
    rejected_id = next(iter(load_pool_labels(project).machine_labels))
    session.reject_machine_labels([rejected_id])
    rounds.run_round(project, author="Ann")
    assert rejected_id not in snapshot_labels(project)
    rounds.roll_back_round(project, 2, "Ann")
    assert rejected_id not in snapshot_labels(project)


def test_build_queue_shares_only_checks_between_users(project):
    sessions = [LabelingSession(project, name) for name in ("Ann", "Bo")]
    queues = [
        [entry["sample"] for entry in session.build_queue(ensure_pool(project)).queue] for session in sessions
    ]
    shared_ids = sorted(set(queues[0]) & set(queues[1]))
    assert len(shared_ids) == 4

    def label_queue(session, queue):
        for sample_id in queue:
            session.label_samples(
                {
                    sample_id: "other"
                    if (session.author, sample_id) == ("Bo", shared_ids[0])
                    else get_true_class(project, sample_id)
                }
            )

    with ThreadPoolExecutor() as executor:
        list(executor.map(label_queue, sessions, queues))
    annotator_labels = load_pool_labels(project).annotator_labels
    assert len(annotator_labels) == 40
    assert list(find_disagreements(annotator_labels)) == shared_ids[:1]
    assert [
        (pair.shared_count, pair.agreed_count) for pair in compute_annotator_agreement(annotator_labels)
    ] == [(4, 3)]


def test_export_labels_csv_excludes_machine_labels_from_label_column(project, image_directory, tmp_path):
    label_next_queue(project)
    rounds.run_round(project, author="Ann")
    rows = list(csv.DictReader(io.StringIO(export_labels_csv(project).decode())))
    assert {(row["origin"], bool(row["label"]), bool(row["suggestion"])) for row in rows} == {
        ("person", True, False),
        ("machine", False, True),
        ("", False, False),
    }
    (tmp_path / "labels.csv").write_bytes(export_labels_csv(project))
    other_project = Workspace().create_project("Reimported")
    assert (
        import_images(other_project, paths=[image_directory], author="Bo", table=tmp_path / "labels.csv")[
            "labelled"
        ]
        == 20
    )


def test_run_round_requires_two_classes_and_follows_class_merge(project):
    with pytest.raises(InsufficientLabelsError):
        rounds.run_round(project, author="Ann")
    session = label_next_queue(project)
    session.label_samples({next(iter(load_pool_labels(project).human_labels)): "poor"})
    project.classes.merge("bad", "poor")
    rounds.run_round(project, author="Ann")
    assert {label.name for label in load_pool_labels(project).machine_labels.values()} == {"good", "poor"}


def test_ensure_pool_and_label_check_include_new_images(project, image_directory, tmp_path):
    first_id = int(ensure_pool(project).sample_ids[0])
    (tmp_path / "copy.png").write_bytes((image_directory / project.samples.get(first_id).name).read_bytes())
    import_images(project, paths=[tmp_path / "copy.png"], author="Ann")
    assert find_pool(project) is None
    duplicate_id = int(ensure_pool(project).sample_ids[-1])
    LabelingSession(project, "Ann").label_samples({first_id: "good", duplicate_id: "bad"})
    assert project.records.get_body(check_project_labels(project))["conflicts"] == [[first_id, duplicate_id]]


@pytest.mark.slow
def test_run_round_labels_colony_samples(tmp_path):
    for index in range(8):
        save_synthetic_image(
            tmp_path / f"{index}.png",
            generate_colony_field(
                GRADES[index % 2], index, (300, 400), colony_count=4, has_feeders=False
            ).pixels,
        )
    project = Workspace().create_project("Colonies", GRADES, recipe="texture", object_segmenter="colonies")
    import_images(project, paths=[tmp_path], author="Ann", with_labels=False)
    label_next_queue(project)
    rounds.run_round(project, author="Ann")
    assert load_pool_labels(project).machine_labels
    assert all(project.samples.get(sample_id).object_number for sample_id in snapshot_labels(project))


def test_pool_labels_propagate_field_label_to_colonies(tmp_path):
    for index in range(6):
        grade = GRADES[index % 2]
        pixels = generate_colony_field(grade, index, (300, 400), colony_count=4, has_feeders=False).pixels
        save_synthetic_image(tmp_path / (grade if index < 4 else "new") / f"{index}.png", pixels)
    project = Workspace().create_project("Inheriting", GRADES, recipe="texture", object_segmenter="colonies")
    import_images(project, paths=[tmp_path], author="Ann")
    project.labels.add(
        {label.sample_id: None for label in project.labels.get_history() if label.name == "new"}, "Ann"
    )
    LabelingSession(project, "Bo").label_samples({int(ensure_pool(project).sample_ids[0]): "odd"})
    rounds.run_round(project, author="Ann")
    dataset = build_project_dataset(project, get_project_recipe(project))
    expected = {
        row.sample_id: dataset.classes[class_index]
        for row, class_index in zip(dataset.rows, dataset.labels, strict=True)
    }
    assert {
        sample_id: label.name for sample_id, label in load_pool_labels(project).human_labels.items()
    } == expected
    assert len(expected) > 4 and expected.keys().isdisjoint(load_pool_labels(project).machine_labels)
    rows = csv.DictReader(io.StringIO(export_labels_csv(project).decode()))
    assert [row["label"] for row in rows if row["label"]] == list(expected.values())


def test_accept_machine_labels_does_not_raise_check_score(project):
    session, pool, rng = LabelingSession(project, "Ann"), ensure_pool(project), np.random.default_rng(0)
    for _ in range(2):
        session.label_samples(
            {entry["sample"]: GRADES[rng.integers(2)] for entry in session.build_queue(pool).queue}
        )
    rounds.run_round(project, author="Ann")
    labels_before = snapshot_labels(project)
    session.accept_machine_labels(list(load_pool_labels(project).machine_labels.values()))
    assert snapshot_labels(project) != labels_before
    session.undo_step()
    assert snapshot_labels(project) == labels_before
    session.accept_machine_labels(list(load_pool_labels(project).machine_labels.values()))
    rounds.run_round(project, author="Ann")
    second_round, first_round = round_history.list_rounds(project)
    assert (second_round.label_count, second_round.trend_points) == (40, first_round.trend_points)


def test_build_queue_excludes_fragments(tmp_path):
    for index in range(6):
        save_synthetic_image(
            tmp_path / f"{index}.png",
            np.tile(generate_colony_field("good", index, (200, 200)).pixels, (4, 4)),
        )
    project = Workspace().create_project(
        "Specks", GRADES, recipe="texture", object_segmenter="texture-colonies"
    )
    import_images(project, paths=[tmp_path], author="Ann", with_labels=False)
    y, x = np.indices((121, 121))
    colony, speck = (
        ObjectMask(60, 100, np.hypot(y - 60, x - 60) < 60),
        ObjectMask(9, 9, np.ones((12, 12), bool)),
    )
    samples_per_image = [
        project.samples.add_objects(image.id, "texture-colonies", [colony.to_bytes(), speck.to_bytes()])
        for image in project.samples.list_images()
    ]
    queue = LabelingSession(project, "Ann").build_queue(ensure_pool(project)).queue
    assert sorted(entry["sample"] for entry in queue) == [samples[0].id for samples in samples_per_image]
