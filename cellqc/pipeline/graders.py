"""The `Grader` protocol, and its implementations for models, the threshold rule and no grading."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from cellqc import registry
from cellqc.classification.model import Model
from cellqc.classification.specimen_grading import compute_specimen_id, grade_specimen
from cellqc.core.cache import DiskCache
from cellqc.core.errors import IncompatibleModelError
from cellqc.core.types import GradingResult
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE
from cellqc.extraction.mosaic_features import select_mosaic_descriptors
from cellqc.extraction.recipes import list_required_encoders
from cellqc.features.specimen import form_specimens, measure_fields_separately
from cellqc.metadata.feature_csv import is_table, read_feature_csv
from cellqc.pipeline.extracted_field import ExtractedField
from cellqc.pipeline.threshold_classifier import ThresholdRule
from cellqc.pipeline.training_domain import is_trained_on_cultures
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe

_TABLE_REQUIRED_MESSAGE = (
    "This model learnt from a table of features, so it grades tables with the same columns, not images."
)


class Grader(Protocol):
    """Turns an extracted field into results. Implementations inherit the defaults of the capabilities."""

    # False if the inputs are feature tables, which are neither decoded nor copied into a project.
    reads_images: bool = True
    # True if `grade` reads the field's measurements, so that a missing encoder is an error.
    requires_measurements: bool = False
    # True if it reads each field's cell map.
    requires_cell_maps: bool = False

    @property
    def recipe(self) -> Recipe:
        """The objects and descriptors to extract for `grade`."""
        return PROPERTIES_ONLY_RECIPE

    @property
    def allows_download(self) -> bool:
        """Whether the pipeline may download the encoder in order to measure."""
        return True

    def grades_cultures(self, cache: DiskCache) -> bool:
        """Return whether the inputs are cultures, so that an uncertain segmentation is a reason for review."""
        return True

    def grade(self, field: ExtractedField) -> list[GradingResult]:
        """Return one result for the field, or one for each of its objects or table rows."""


class NullGrader(Grader):
    """Only reports whether each input is a readable image."""

    def grade(self, field: ExtractedField) -> list[GradingResult]:
        source = field.extracted_features.source
        return [GradingResult(source.name, source.problem or "ungraded", reason=source.reason)]


@dataclass(eq=False)
class ThresholdGrader(NullGrader):
    rule: ThresholdRule
    requires_measurements = True

    def grade(self, field: ExtractedField) -> list[GradingResult]:
        if field.measurements is None:
            return super().grade(field)
        return [
            self.rule.grade_field(field.extracted_features.source.name, field.measurements.field_measurements)
        ]


@dataclass(eq=False)
class ImageModelGrader(Grader):
    model: Model

    @property
    def recipe(self) -> Recipe:
        return self.model.recipe

    @property
    def allows_download(self) -> bool:
        # A model that needs no download must never wait for one.
        return any(encoder.download_megabytes for encoder in list_required_encoders(self.recipe))

    def grades_cultures(self, cache: DiskCache) -> bool:
        if object_segmenter := self.recipe.regions:
            return registry.get_segmenter(object_segmenter.name).object_type == "colonies"
        # The segmenter is uncertain of nearly every embryo or crystal, which says nothing about its grade.
        return is_trained_on_cultures(self.model, cache)

    def grade(self, field: ExtractedField) -> list[GradingResult]:
        results, properties = (
            self.model.grade_field(field.extracted_features),
            field.extracted_features.properties,
        )
        if properties is None or self.recipe.regions:
            return results
        return [replace(result, specimen=compute_specimen_id([properties.fingerprint])) for result in results]


class MosaicGrader(ImageModelGrader):
    """Grades the fields of a mosaic together, for a recipe whose descriptors describe mosaics."""

    def grade_mosaic(
        self, layout: MosaicLayout, fields: Mapping[int, ExtractedField]
    ) -> list[dict[int, GradingResult]]:
        """Return the results of each specimen in `layout`, by member. Fields with equal features are one."""
        results = {member: self.grade(field)[0] for member, field in fields.items()}
        extracted = [field.extracted_features for field in fields.values()]
        vectors = {field.features.values.tobytes() if field.features else None for field in extracted}
        if len(vectors) > 1 or None in vectors:
            return [{member: result} for member, result in results.items()]
        shared_result = replace(
            # The results differ only in each field's quality checks.
            max((results[member] for member in layout.members), key=lambda result: result.status == "review"),
            specimen=compute_specimen_id(
                field.properties.fingerprint for field in extracted if field.properties
            ),
            field_count=len(fields),
        )
        return [
            {
                member: replace(shared_result, file=result.file, in_training=result.in_training)
                for member, result in results.items()
            }
        ]


class SpecimenGrader(MosaicGrader):
    """Grades mosaics with the model's specimen classifiers."""

    requires_cell_maps = True

    def grade_mosaic(
        self, layout: MosaicLayout, fields: Mapping[int, ExtractedField]
    ) -> list[dict[int, GradingResult]]:
        """Return the results of each specimen in `layout`, by member."""
        features_by_member = {member: field.extracted_features for member, field in fields.items()}
        cell_maps = {
            member: field.cell_map
            for member, field in fields.items()
            if field.cell_map is not None and not self.model.find_incompatibility(field.extracted_features)
        }
        if len(cell_maps) == len(fields):
            specimens = form_specimens(layout, cell_maps)
        else:
            specimens = measure_fields_separately(layout, cell_maps)
        ungradable_results = [
            {member: self.grade(fields[member])[0]} for member in fields if member not in cell_maps
        ]
        return [
            grade_specimen(self.model, specimen, features_by_member) for specimen in specimens
        ] + ungradable_results


@dataclass(eq=False)
class TableModelGrader(Grader):
    model: Model
    reads_images = False

    def grade(self, field: ExtractedField) -> list[GradingResult]:
        source, columns = field.extracted_features.source, self.model.columns
        if not is_table(source.path):
            return [GradingResult(source.name, "skipped", reason=_TABLE_REQUIRED_MESSAGE)]
        table = read_feature_csv(source.path)
        if missing_columns := [name for name in columns if name not in table.columns]:
            raise IncompatibleModelError(
                f"{source.name} lacks {len(missing_columns)} of the model's columns, "
                f"such as {missing_columns[0]!r}."
            )
        column_indices = [table.columns.index(name) for name in columns]
        return self.model.grade_vectors(table.names, table.values[:, column_indices])


def create_model_grader(model: Model | None) -> Grader:
    """Return the grader for `model`, or one that grades nothing if it is None."""
    if model is None:
        return NullGrader()
    if model.specimen_model:
        return SpecimenGrader(model)
    if select_mosaic_descriptors(model.recipe):
        return MosaicGrader(model)
    return TableModelGrader(model) if model.columns else ImageModelGrader(model)
