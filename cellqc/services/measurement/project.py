"""Measurement of a project's images, and storage of the results."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from cellqc.core.errors import CellQCError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import Batch, FieldMeasurements, ImageSelection
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.previews import THUMBNAIL_SIDE_PX
from cellqc.io.region import ObjectMask
from cellqc.pipeline.analysis import AnalysisInput, run_measurement
from cellqc.pipeline.config import MeasurementSettings, build_measurement_config
from cellqc.pipeline.measurement import MeasurementConfig, StoredMasks
from cellqc.pipeline.measurement_mosaic import MeasuredField, MosaicMeasurements, measure_mosaics
from cellqc.pipeline.measurement_result import FIELD_COLUMNS, OBJECT_COLUMNS, Measured
from cellqc.registry import DEFAULT_SEGMENTER, Part
from cellqc.reports.tables import to_csv
from cellqc.segmentation.semantic.result import SemanticSegmentation
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.inputs.previews import open_image
from cellqc.services.inputs.project_data import get_stored_source
from cellqc.services.measurement.overlays import format_measurements, render_measurement_overlay
from cellqc.services.measurement.summary import format_summary
from cellqc.services.projects.settings import get_load_settings, get_project_recipe
from cellqc.services.segmenters.anomaly_reference import load_anomaly_detector
from cellqc.services.segmenters.edited_masks import get_edited_masks
from cellqc.services.segmenters.pixel_classifiers import load_active_segmenter
from cellqc.services.specimens.membership import list_mosaics, select_members
from cellqc.services.specimens.update import update_specimens
from cellqc.services.training.models import get_model_load_settings
from cellqc.services.writes import write_service
from cellqc.storage.model_file import read_object_segmenter
from cellqc.storage.project import Project


def get_colony_segmenter_name(project: Project) -> str:
    """Return the name of the semantic or the texture segmenter. Only a user changes it."""
    return project.measurements.get_selected_segmenter() or DEFAULT_SEGMENTER


@write_service
def set_colony_segmenter(project: Project, segmenter_name: str, author: str) -> None:
    if segmenter_name != get_colony_segmenter_name(project):
        project.measurements.select_segmenter(segmenter_name, author)


@write_service
def save_segmenter_settings(project: Project, segmenter: Part, author: str) -> None:
    project.update_settings(
        segmenter_settings=project.settings.segmenter_settings | {segmenter.name: segmenter.settings}
    )


@lru_cache(maxsize=16)
def _read_model_segmenter(model_path: Path) -> Part | None:
    return read_object_segmenter(model_path, "The saved model")


def get_measurement_settings(project: Project) -> MeasurementSettings:
    """Return the project's choices. It measures the objects that its active model, or else its recipe, grades."""
    active_model, segmenter = project.models.get_active(), load_active_segmenter(project)
    return MeasurementSettings(
        get_colony_segmenter_name(project),
        _read_model_segmenter(project.get_file_path(active_model.content_hash))
        if active_model
        else get_project_recipe(project).regions,
        project.settings.segmenter_settings,
        segmenter if isinstance(segmenter, PaintedMap) else None,
        load_anomaly_detector(project),
    )


def get_measurement_config(project: Project) -> MeasurementConfig:
    """Return the project's current measurement configuration, without loading its model."""
    active_model = project.models.get_active()
    load_settings = (
        get_model_load_settings(project, active_model) if active_model else get_load_settings(project)
    )
    return build_measurement_config(None, load_settings, get_measurement_settings(project))


def get_stored_masks(project: Project, image_id: int, config: MeasurementConfig) -> StoredMasks | None:
    """Return the masks that a person corrected, or else those that grades and labels refer to, if any."""
    if config.object_type == "colonies" and (edited_masks := get_edited_masks(project, image_id)) is not None:
        return StoredMasks(edited_masks, is_edited=True)
    sample_masks = project.samples.list_masks(image_id, config.segmenter.name)
    return StoredMasks(sample_masks) if sample_masks else None


class MeasurementService:
    """A project's measurements, object masks and segmentations, by image id."""

    def __init__(self, project: Project) -> None:
        self.project, self.cache = project, get_feature_cache(project.workspace_directory)

    @cached_property
    def config(self) -> MeasurementConfig:
        return get_measurement_config(self.project)

    def get_outdated_image_ids(self, images: ImageSelection = None) -> list[int]:
        """Return the ids of images that are unmeasured or were measured with other settings, newest first."""
        return self.project.measurements.list_outdated_image_ids(self.config.provenance, images)

    def measure_and_store(
        self, image_ids: Sequence[int], progress: ProgressCallback = ignore_progress
    ) -> None:
        """Measure `image_ids`, storing each result as soon as it is computed."""
        for measured, image_id in self.compute_measurements(image_ids, progress):
            self.store_result(image_id, measured)

    def compute_measurements(
        self, image_ids: Sequence[int], progress: ProgressCallback = ignore_progress
    ) -> Iterator[tuple[Measured, int]]:
        """Yield the measurements and id of those images that exist, in the order given. Nothing is stored."""
        records_by_id = {
            image_record.id: image_record for image_record in self.project.samples.list_images(image_ids)
        }
        inputs = {
            image_id: AnalysisInput(
                get_stored_source(self.project, image_record), self.get_stored_masks(image_id)
            )
            for image_id in image_ids
            if (image_record := records_by_id.get(image_id))
        }
        return zip(
            run_measurement(self.config, list(inputs.values()), self.cache, progress), inputs, strict=True
        )

    def store_result(self, image_id: int, measured: Measured) -> None:
        self.project.measurements.save(
            image_id,
            self.config.provenance,
            self.config.description,
            measured.field_measurements,
            measured.to_bytes(),
        )

    def load_results(self, image_ids: Iterable[int] | None = None) -> dict[int, Measured]:
        """Return the stored results by image id, with each image's calibration applied."""
        image_filter = None if image_ids is None else list(image_ids)
        results = {
            image_id: Measured.from_bytes(serialized, file_name, settings_description)
            for image_id, serialized, file_name, settings_description in self.project.measurements.list_details(
                image_filter
            )
        }
        calibrations = self.project.calibrations.get_by_image(image_filter)
        for image_id in results.keys() & calibrations.keys():
            (calibration, is_explicit), measured = calibrations[image_id], results[image_id]
            # An image of another width was resized, binned or taken by another camera.
            has_matching_width = measured.shape and calibration.image_width in (None, measured.shape[1])
            if has_matching_width and (is_explicit or not measured.pixel_size_um):
                results[image_id] = measured.override_pixel_size(
                    calibration.pixel_size_um, f"of set-up “{calibration.name}”"
                )
        return results

    def load_counted_results(self, image_ids: Iterable[int] | None = None) -> dict[int, Measured]:
        """As `load_results`, but a colony that several fields show is in the result of only one of them."""
        results = self.load_results(image_ids)
        for mosaic in self.measure_mosaics(results):
            for image_id in results.keys() & mosaic.layout.members:
                results[image_id] = mosaic.assign_colonies(image_id, results[image_id])
        return results

    def count_mosaic_colonies(self, image_ids: Iterable[int]) -> dict[int, int]:
        """Return the colony count of `load_counted_results`, for those of `image_ids` that are in a mosaic."""
        return {
            image_id: sum(colony.pieces[0][0] == image_id for colony in mosaic.colonies)
            for mosaic in self.measure_mosaics(image_ids)
            for image_id in mosaic.layout.members
        }

    def measure_mosaics(
        self, image_ids: Iterable[int], progress: ProgressCallback = ignore_progress
    ) -> list[MosaicMeasurements]:
        """Return the colonies of the mosaics that `image_ids` form among themselves, through the cache.

        A field that is unmeasured or outdated is omitted from its mosaic.
        """
        selected_ids = set(image_ids)
        layouts = list_mosaics(self.project, selected_ids)
        if not layouts or self.config.object_type != "colonies":
            return []
        fields = self.load_measured_fields(
            [member for layout in layouts for member in layout.members if member in selected_ids]
        )
        measured_layouts = [
            select_members(layout, measured_ids)
            for layout in layouts
            if (measured_ids := {member: member for member in layout.members if member in fields})
        ]
        return list(measure_mosaics(self.config, measured_layouts, fields, self.cache, progress))

    def load_measured_fields(self, image_ids: Sequence[int]) -> dict[int, MeasuredField]:
        """Return those of `image_ids` that have current, successful measurements."""
        results = self.load_results(set(image_ids).difference(self.get_outdated_image_ids(image_ids)))
        fields = {}
        for image_record in self.project.samples.list_images(results):
            source, measured = get_stored_source(self.project, image_record), results[image_record.id]
            if stored_masks := self.get_stored_masks(image_record.id):
                # Training may have stored different masks since the field was measured.
                measured = self.config.measure_image(self.open_image(image_record.id), stored_masks)
            if measured.shape:
                fields[image_record.id] = MeasuredField(source, stored_masks, measured)
        return fields

    def get_field_measurements(self, images: ImageSelection = None) -> dict[int, FieldMeasurements]:
        """Return the stored field measurements by image id, even if the configuration has changed since."""
        return self.project.measurements.get_by_image(images)

    def describe_batch(self, batch: Batch) -> str:
        """Return a sentence or two on the batch's mean measurements."""
        return format_summary(self.project.measurements.summarize(batch), self.config.object_type)

    def load_current_result(self, image_id: int) -> Measured | None:
        """Return the image's result, or None if it is missing or outdated."""
        return (
            None if self.get_outdated_image_ids([image_id]) else self.load_results([image_id]).get(image_id)
        )

    def get_stored_masks(self, image_id: int) -> StoredMasks | None:
        return get_stored_masks(self.project, image_id, self.config)

    def open_image(self, image_id: int) -> CachedImage:
        return open_image(self.project, image_id, self.config.load_settings)

    def get_object_masks(self, image_id: int) -> list[ObjectMask]:
        return self.config.get_object_masks(self.open_image(image_id), self.get_stored_masks(image_id))

    def render_overlays(
        self, image_ids: Iterable[int], side: int = THUMBNAIL_SIDE_PX
    ) -> dict[int, tuple[bytes, str]]:
        """Return an overlay JPEG and a caption by image id.

        An unmeasured or outdated image gets a plain thumbnail and an empty caption. An unreadable image is
        omitted.
        """
        requested_ids = list(image_ids)
        measurements, outdated_ids, overlays = (
            self.get_field_measurements(requested_ids),
            set(self.get_outdated_image_ids(requested_ids)),
            {},
        )
        for image_id in requested_ids:
            with suppress(CellQCError):
                if image_id in outdated_ids or image_id not in measurements:
                    overlays[image_id] = self.open_image(image_id).get_thumbnail(), ""
                else:
                    jpeg = render_measurement_overlay(
                        self.config, self.open_image(image_id), self.get_stored_masks(image_id), side
                    )
                    overlays[image_id] = (
                        jpeg,
                        format_measurements(measurements[image_id], self.config.object_type),
                    )
        return overlays

    def get_segmentation(self, image_id: int) -> SemanticSegmentation | None:
        """Return None if the project has no semantic segmenter."""
        return self.config.get_segmentation(self.open_image(image_id))


def get_outdated_image_ids(project: Project, images: ImageSelection = None) -> list[int]:
    return MeasurementService(project).get_outdated_image_ids(images)


def measure_images(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    images: Sequence[int] | None = None,
    identity: str = "",
) -> dict[str, int]:
    """Measure those of `images`, or of all images, that are missing or outdated.

    As a job, it records in `identity` the settings that it was started under.
    """
    measurement_service = MeasurementService(project)
    measurement_service.measure_and_store(
        outdated_ids := measurement_service.get_outdated_image_ids(images), progress
    )
    if outdated_ids and measurement_service.config.object_type == "colonies":
        update_specimens(project, MACHINE_AUTHOR, progress)
        # Cached now, so that the tables need not wait for them.
        measurement_service.measure_mosaics(outdated_ids, progress)
    return {"measured": len(outdated_ids)}


def export_objects_csv(project: Project, image_ids: Iterable[int] | None = None) -> bytes:
    """Return a CSV with a row for each colony or cell of the measured images."""
    results = MeasurementService(project).load_counted_results(image_ids).values()
    return to_csv((row for measured in results for row in measured.object_rows()), OBJECT_COLUMNS)


def export_fields_csv(project: Project, image_ids: Iterable[int] | None = None) -> bytes:
    """Return a CSV with a row for each measured image."""
    return to_csv(
        (
            measured.field_row()
            for measured in MeasurementService(project).load_counted_results(image_ids).values()
        ),
        FIELD_COLUMNS,
    )
