import numpy as np
import pytest

from cellqc import api
from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.demo import projects
from cellqc.demo.culture_fields import list_plate_fields
from cellqc.demo.synthetic.demos import generate_colony_channels
from cellqc.demo.tokens import get_demo_title
from cellqc.encoders.field_tokens import get_field_tokens
from cellqc.extraction.token_sources import find_token_source
from cellqc.io.image_data import ImageData
from cellqc.io.synthetic_marker import save_synthetic_image
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.cultures.today import build_work_list
from cellqc.services.grading.threshold_rule import ThresholdRule, compute_rule_results, get_active_rule
from cellqc.services.measurement.project import get_outdated_image_ids
from cellqc.services.projects.templates import get_template
from cellqc.storage.annotations import AnnotationRepository

STALE_TOKENS_MESSAGE = "Regenerate the demo tokens: python -m benchmarks.demo_tokens"


def test_demo_token_source_approximates_encoder_and_ignores_other_files(tmp_path, encoder):
    field, path = list_plate_fields()[0], tmp_path / "field.png"
    for key, pixels in (
        (field.key, field.generate().pixels),
        ("bad-0", generate_colony_channels("bad", 0, True)[0]),
    ):
        save_synthetic_image(path, pixels, get_demo_title(key))
        assert (token_source := find_token_source(path, encoder)), STALE_TOKENS_MESSAGE
        bundled_tokens, encoder_tokens = (
            token_source.load_tokens(path, encoder),
            get_field_tokens(ImageData.from_array(pixels), get_pretrained_encoder()),
        )
        assert (
            bundled_tokens.shape == encoder_tokens.shape
            and bundled_tokens.values.shape == encoder_tokens.values.shape
        ), STALE_TOKENS_MESSAGE
        bundled_values, encoder_values = (
            tokens.values.astype(np.float32) for tokens in (bundled_tokens, encoder_tokens)
        )
        assert (
            np.mean((bundled_values - encoder_values) ** 2) < 0.5 * encoder_values.var(axis=(0, 1)).mean()
        ), STALE_TOKENS_MESSAGE
    for title in ("", f"another-edition {field.key}"):
        save_synthetic_image(path, pixels, title)
        assert find_token_source(path, encoder) is None


@pytest.mark.slow
def test_populate_demo_project_segments_and_grades_without_encoder(workspace_path, monkeypatch):
    for name in ("install", "encode"):
        monkeypatch.setattr(
            type(get_pretrained_encoder()),
            name,
            lambda *_, **__: pytest.fail(f"The encoder was called. {STALE_TOKENS_MESSAGE}"),
        )
    image_subset = [
        image_spec
        for image_spec in projects.list_labeled_images(get_template("colonies").demo)
        if image_spec[2] < 5
    ]
    monkeypatch.setattr(projects, "list_labeled_images", lambda _: image_subset)
    project = projects.get_or_create_demo_project(get_template("colonies"), "Ada")
    batch_id = projects.populate_demo_project(project)["batch"]
    results, measurements = (
        {result.file: result for result in project.results.list_for_batch(batch_id)},
        project.measurements.get_by_image(),
    )
    for field in list_plate_fields():
        result = results[field.name]
        assert result.grade == ThresholdRule().grade_fraction(field.differentiated_fraction)
        assert measurements[result.image_id].unusual or field.differentiated_fraction < 0.1
    assert not get_outdated_image_ids(project, measurements)
    assert get_active_rule(project) and project.models.get_active()
    assert len(AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS)) == 7
    unannotated_grades = {
        image_record.id: image_record.name.split("/")[0]
        for image_record in project.samples.list_images()
        if image_record.name.endswith(("005.png", "065.png"))
    }
    assert (
        {
            image_id: result.grade
            for image_id, result in compute_rule_results(project, ThresholdRule(), unannotated_grades).items()
        }
        == unannotated_grades
        != {}
    )
    assert len({task.recommendation.action for task in build_work_list(project).tasks}) >= 5

    def get_contents():
        return (
            project.samples.count_images(),
            project.results.list_batches(),
            project.results.list_for_batch(batch_id),
        )

    contents_before = get_contents()
    assert api.demo().id == project.id and get_contents() == contents_before
