"""The actions that a browser sends. Browsers store them in localStorage, so their keys are a stored format."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from cellqc.compat.browser_actions import upgrade_paint_action
from cellqc.core.errors import InvalidParameterError

Point = tuple[float, float]
Points = Annotated[list[Point], Field(min_length=1)]
Tool = Literal["areas", "brush", "erase", "unusual", "split", "join", "delete"]


class Action(BaseModel):
    """`author` is the user who performed the action, who need not be the one whose page delivers it."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, allow_inf_nan=False)

    id: str
    project_id: int
    author: str
    # The outbox that queued the action, and the time in milliseconds by which it orders actions.
    sender_id: str
    created_at: int


class LabelingAction(Action):
    """`view` selects the undo stack."""

    target: Literal["labeling"]
    view: str
    sample_ids: Annotated[list[int], Field(min_length=1)]


class LabelSamples(LabelingAction):
    """The lists are parallel to `sample_ids`. A class name of None marks the sample unusable."""

    kind: Literal["label"]
    class_names: list[str | None]
    shown_suggestions: list[str | None]
    note: str
    # In review, the batch on screen, and whether the result was waiting for an answer.
    batch_id: int | None = None
    was_waiting: bool = False

    @model_validator(mode="after")
    def check_lengths(self) -> Self:
        if not len(self.sample_ids) == len(self.class_names) == len(self.shown_suggestions):
            raise ValueError("sampleIds, classNames and shownSuggestions must have equal lengths")
        return self


class SkipSamples(LabelingAction):
    kind: Literal["skip"]


class RejectMachineLabels(LabelingAction):
    kind: Literal["reject"]


class SetExamples(LabelingAction):
    kind: Literal["setExamples"]
    class_name: str


class UndoLabel(LabelingAction):
    """`sample_ids` holds the first sample of the step to undo."""

    kind: Literal["undoLabel"]


class AnnotationAction(Action):
    """`content_hash` is that of the image on screen."""

    target: Literal["annotation"]
    image_id: int
    content_hash: str


class AddStroke(AnnotationAction):
    """A `class_id` of None erases. The browser draws a pending stroke in `color`."""

    kind: Literal["stroke"]
    class_id: int | None
    points: Points
    radius: float
    color: str


class LabelCluster(AnnotationAction):
    kind: Literal["labelCluster"]
    cluster_index: int
    class_id: int


class LabelAnomaly(AnnotationAction):
    """A `class_id` of None marks the area as normal."""

    kind: Literal["labelAnomaly"]
    point: Point
    class_id: int | None


class MarkHealthy(AnnotationAction):
    kind: Literal["markHealthy"]
    is_healthy: bool


class IncludeLabeled(AnnotationAction):
    kind: Literal["includeLabeled"]
    is_included: bool


class EditMask(AnnotationAction):
    """The browser draws a pending split or join with `radius` and `color`."""

    kind: Literal["editMask"]
    operation: Literal["split", "join", "delete"]
    points: Points
    radius: float | None = None
    color: str | None = None


class UndoAnnotation(AnnotationAction):
    kind: Literal["undoAnnotation"]
    tool: Tool


_ACTION_ADAPTER: TypeAdapter[LabelingAction | AnnotationAction] = TypeAdapter(
    Annotated[
        LabelSamples
        | SkipSamples
        | RejectMachineLabels
        | SetExamples
        | UndoLabel
        | AddStroke
        | LabelCluster
        | LabelAnomaly
        | MarkHealthy
        | IncludeLabeled
        | EditMask
        | UndoAnnotation,
        Field(discriminator="kind"),
    ]
)


def parse_action(fields: dict[str, Any]) -> LabelingAction | AnnotationAction:
    """Validate one action from an outbox. One that release 0.2.0 stored is wrapped under the key `legacy`."""
    try:
        if "legacy" in fields:
            fields = upgrade_paint_action(fields["legacy"], fields["projectId"])
        return _ACTION_ADAPTER.validate_python(fields)
    except (ValidationError, LookupError) as error:
        raise InvalidParameterError(
            "An action from this browser has an invalid format, and was not saved."
        ) from error
