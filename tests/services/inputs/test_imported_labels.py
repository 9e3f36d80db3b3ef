import shutil

import pytest
from PIL import Image

from cellqc.extraction.recipes import resolve_recipe
from cellqc.metadata.labels import AmbiguousLabelsError
from cellqc.services.inputs.image_dataset import open_image_dataset
from cellqc.services.inputs.imported_labels import (
    answer_directory_question,
    get_directory_answer,
    undo_directory_answer,
)
from cellqc.services.inputs.importing import import_images
from cellqc.services.inputs.project_data import build_project_dataset
from cellqc.services.labeling.session import LabelingSession
from cellqc.storage.workspace import Workspace
from tests.conftest import write_stripes

TEXTURE_RECIPE = resolve_recipe("texture")


@pytest.fixture
def project(workspace_path, stripes):
    project = Workspace().create_project("Stripes", recipe="texture")
    import_images(project, paths=[stripes], author="Ada")
    return project


def get_labels_by_suffix(project, suffix):
    sample_ids = [sample.id for sample in project.samples.list_by_segmenter() if sample.name.endswith(suffix)]
    return {label.name for label in project.labels.get_answers(sample_ids).values()}


def test_import_images_relabels_moved_file(project, stripes):
    for old_class, new_class in [("fine", "coarse"), ("coarse", "fine")]:
        (stripes / old_class / "img0.png").rename(stripes / new_class / "img0.png")
        import_result = import_images(project, paths=[stripes], author="Bo")
        assert get_labels_by_suffix(project, "img0.png") == {new_class}
        assert len(import_result["notes"]) == 1 and "img0.png" in import_result["notes"][0]
        dataset = build_project_dataset(project, TEXTURE_RECIPE)
        class_indices = {
            class_index
            for name, class_index in zip(dataset.names, dataset.labels, strict=True)
            if "img0" in name
        }
        assert [dataset.classes[class_index] for class_index in class_indices] == [new_class]


def test_import_images_keeps_manual_correction_of_any_copy(project, stripes, tmp_path):
    sample_id = next(
        sample.id for sample in project.samples.list_by_segmenter() if sample.name.endswith("img0.png")
    )
    project.labels.add({sample_id: "coarse"}, "Bo")
    shutil.copytree(stripes, tmp_path / "again" / "March")
    revision_before = project.labels.get_revision()
    for path in (stripes, shutil.make_archive(tmp_path / "again", "zip", tmp_path / "again")):
        assert import_images(project, paths=[path], author="Ada")["labelled"] == 11
        assert get_labels_by_suffix(project, "img0.png") == {"coarse"}
    assert project.labels.get_revision() == revision_before


def test_build_dataset_excludes_identical_pixels_with_conflicting_labels(workspace_path, stripes):
    shutil.copy(stripes / "fine" / "img0.png", stripes / "coarse" / "copy.png")
    Image.open(stripes / "fine" / "img1.png").save(stripes / "coarse" / "other format.tif")
    project = Workspace().create_project("Stripes", recipe="texture")
    import_images(project, paths=[stripes], author="Ada")
    for dataset in (
        open_image_dataset(stripes).build_dataset(TEXTURE_RECIPE),
        build_project_dataset(project, TEXTURE_RECIPE),
    ):
        assert len(dataset.rows) == 10 and "img1.png" in " ".join(dataset.notes)


def test_import_images_matches_single_directory_to_class_or_asks(project, tmp_path):
    write_stripes(tmp_path, ("Fi-ne", "wavy"), count=2, seed=1)
    assert import_images(project, paths=[tmp_path / "Fi-ne"], author="Ada")["labelled"] == 2
    import_result = import_images(project, paths=[tmp_path / "wavy"], author="Ada")
    assert import_result["labelled"] == 0 and len(project.classes.list_names()) == 2
    answer_directory_question(project, import_result["question"], 0, "Ada")
    answer_directory_question(project, import_result["question"], None, "Bo")
    assert get_labels_by_suffix(project, "img1002.png") == {"wavy"} and get_labels_by_suffix(
        project, "img1000.png"
    ) == {"fine"}


def get_answers(project):
    return {sample_id: label.class_or_state for sample_id, label in project.labels.get_answers().items()}


@pytest.mark.parametrize("route", ["question", "directory", "file name", "table"])
def test_import_labels_never_replaces_manual_label(workspace_path, tmp_path, route):
    project = Workspace().create_project("Stripes", ["good", "bad"], recipe="texture")
    directory = write_stripes(tmp_path, ["wavy"], count=4) / "wavy"
    question = import_images(project, paths=[directory], author="Ada")["question"]
    LabelingSession(project, "Ada").label_samples({1: "bad", 2: "bad", 3: None}, {2: "bad"})
    if route == "question":
        answer_directory_question(project, question, 0, "Ada")
    elif route == "directory":
        import_images(project, paths=[directory.rename(tmp_path / "good")], author="Ada")
    elif route == "file name":
        for path in list(directory.iterdir()):
            path.rename(path.with_stem(f"{path.stem}_good"))
        import_images(project, paths=[directory], author="Bo")
    else:
        (tmp_path / "labels.csv").write_text("file,label\n" + "".join(f"img{n}.png,good\n" for n in range(4)))
        import_images(project, paths=[tmp_path / "labels.csv"], author="Bo")
    assert [get_answers(project)[sample_id] for sample_id in (1, 2, 3, 4)] == [
        "bad",
        "bad",
        "unusable",
        "wavy" if route == "question" else "good",
    ]


def test_undo_directory_answer_restores_labels_and_classes_and_keeps_later_labels(project, stripes):
    answers_before, classes_before = get_answers(project), project.classes.list_names()
    question = import_images(project, paths=[(stripes / "fine").rename(stripes / "wavy")], author="Ada")[
        "question"
    ]
    answer_directory_question(project, question, 0, "Ada")
    relabeled_ids = [sample_id for sample_id, name in get_answers(project).items() if name == "wavy"]
    # The six files came again under new names, as copies that share their labels.
    assert len(relabeled_ids) == 12
    LabelingSession(project, "Ada").label_samples({relabeled_ids[0]: "coarse"})
    for _ in range(2):
        undo_directory_answer(project, question, "Bo")
    expected_answers = answers_before | {relabeled_ids[0]: "coarse"}
    assert {sample_id: get_answers(project)[sample_id] for sample_id in answers_before} == expected_answers
    assert (project.classes.list_names(), get_directory_answer(project, question)) == (classes_before, None)
    answer_directory_question(project, question, 0, "Bo")
    assert list(get_answers(project).values()).count("wavy") == 10


def test_open_image_dataset_rejects_ambiguous_directories_without_class_names(workspace_path, tmp_path):
    for seed, person in enumerate(["Ann", "Bob"]):
        write_stripes(tmp_path / "set" / person, ("A", "B"), count=1, seed=seed)
    with pytest.raises(AmbiguousLabelsError):
        open_image_dataset(tmp_path / "set")
    assert open_image_dataset(tmp_path / "set", "A,B").classes == ["A", "B"]
