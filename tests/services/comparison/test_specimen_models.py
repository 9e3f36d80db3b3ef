from dataclasses import replace
from pathlib import Path

from cellqc.classification.specimen_grading import grade_specimen
from cellqc.features.specimen import measure_specimen
from cellqc.io.source import ImageSource
from cellqc.services.comparison import saved_models
from cellqc.services.comparison.data import ComparisonData
from cellqc.services.comparison.saved_models import CandidateModel, compare_models
from cellqc.services.inputs.image_dataset import ImageDataset
from cellqc.storage.model_file import load_model, save_model
from tests.classification.test_specimen_training import (
    build_field_features,
    make_colonies,
    train_specimen_model,
)


def test_compare_models_scores_specimen_model_by_colony(tmp_path, monkeypatch):
    save_model(train_specimen_model(*make_colonies(colony_count=12)), tmp_path / "model")
    model = load_model(tmp_path / "model")
    # The first 12 colonies are the training set, and the other 12 are unseen.
    dataset, layouts, cell_maps = make_colonies(colony_count=24)
    rows = [replace(row, source=ImageSource(str(row.index), Path())) for row in dataset.rows]
    images = ImageDataset("Colonies", [], None, [], None, feature_table=replace(dataset, rows=rows))
    monkeypatch.setattr(saved_models, "find_layouts", lambda *arguments: layouts)
    monkeypatch.setattr(saved_models, "measure_extraction_seconds", lambda *arguments: 0.0)
    monkeypatch.setattr(
        "cellqc.services.comparison.model_predictions.load_cell_maps",
        lambda sources, *arguments: [cell_maps[int(source.name)] for source in sources],
    )
    comparison = compare_models(
        ComparisonData.from_files(images), {"m": CandidateModel(model)}, use_out_of_fold=True
    )

    is_correct = comparison.predictions.compute_correctness("m")
    field_accuracy = model.out_of_fold.compute_scores().accuracy
    assert is_correct[:36].mean() == model.card.scores.accuracy > field_accuracy + 0.2
    fields = build_field_features(dataset)
    expected_grades = [
        result.grade
        for layout in layouts[12:]
        for result in grade_specimen(model, measure_specimen(layout, cell_maps), fields).values()
    ]
    predicted = comparison.predictions.compute_majority_classes("m")[36:]
    assert [model.classes[class_index] for class_index in predicted] == expected_grades
