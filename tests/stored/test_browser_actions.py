"""`0.2.0/local-storage.json` is a browser's localStorage after painting in that release with the server stopped."""

import json
from pathlib import Path

from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS
from cellqc.services.actions.delivery import apply_action
from cellqc.services.actions.schemas import parse_action
from cellqc.services.segmenters.annotations import render_annotations
from cellqc.services.segmenters.anomaly_reference import (
    get_healthy_image_ids,
    is_labeled_included,
    set_labeled_included,
)
from cellqc.storage.annotations import AnnotationRepository
from tests.annotation_project import COLONY, DIFFERENTIATED, create_plate_project

LOCAL_STORAGE_PATH = Path(__file__).with_name("0.2.0") / "local-storage.json"


def read_released_actions(image_record):
    """Return the stored actions, oldest first. A PNG's hash depends on the encoder, so `image_record` supplies it."""
    local_storage = json.loads(LOCAL_STORAGE_PATH.read_text(encoding="utf-8"))
    actions = [json.loads(value) for key, value in local_storage.items() if key.startswith("cellqc-unsent-")]
    return sorted(
        (action | {"content": image_record.content_hash} for action in actions),
        key=lambda action: action["made"],
    )


def check_released_actions_applied(project, image_record):
    """The user labeled a cluster, painted, erased that stroke, undid the erasure and changed two checkboxes."""
    actions = AnnotationRepository(project.database).get_actions_by_image(PIXEL_ANNOTATION_KINDS)[
        image_record.id
    ]
    assert [(action.kind, action.author) for action in actions] == [("paint", "Ada")] * 2
    labels = render_annotations(project, image_record.id, (600, 800))
    assert labels[460, 110] == COLONY and DIFFERENTIATED in labels
    assert get_healthy_image_ids(project) == {image_record.id} and not is_labeled_included(project)


def test_apply_action_applies_released_paint_actions_once(workspace_path, tmp_path):
    project, image_ids = create_plate_project(tmp_path / "plate", ["A3"])
    image_record = project.samples.get_image(image_ids["A3"])
    actions = [
        parse_action({"legacy": released_action, "projectId": project.id})
        for released_action in read_released_actions(image_record)
    ]
    for action in actions * 2:
        assert not apply_action(project, action, "Bo").message
    check_released_actions_applied(project, image_record)

    set_labeled_included(project, True, "Bo")
    for action in actions:
        apply_action(project, action, "Bo")
    assert is_labeled_included(project)
