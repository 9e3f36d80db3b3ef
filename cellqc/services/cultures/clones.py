"""A project's colonies as candidates for picking: ranked, tracked across scans, and shortlisted."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from cellqc.core.errors import InvalidParameterError, LimitExceededError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.cultures.clones.lineage import SiteScan, trace_lineages
from cellqc.cultures.clones.ranking import rank_colonies
from cellqc.cultures.clones.tracking import ParentIndices, find_parents
from cellqc.cultures.clones.traits import TRAITS, measure_colony_traits
from cellqc.cultures.types import ImageLocation
from cellqc.features.measurements import COLUMNS
from cellqc.io.region import ObjectMask
from cellqc.pipeline.measurement_mosaic import (
    MosaicColony,
    MosaicMeasurements,
    MosaicMeasurer,
    get_mosaic_scale,
)
from cellqc.pipeline.measurement_result import Measured
from cellqc.reports.overlays import find_innermost_point
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.placement.synchronization import get_image_locations
from cellqc.services.projects.classes import get_bad_classes
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.segmenters.anomaly_reference import get_healthy_class
from cellqc.services.specimens.membership import list_mosaics
from cellqc.services.writes import write_service
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project
from cellqc.storage.shortlist import ShortlistEntry, ShortlistRepository

# Increment this whenever the traits or the tracking change.
CACHE_VERSION = 1
MAX_FIELD_COUNT = 400
# Score multipliers for a colony with a bad grade, and with a grade between bad and the best.
BAD_GRADE_FACTOR, INTERMEDIATE_GRADE_FACTOR = 0.3, 0.7
_MEASUREMENT_COLUMNS = ["x", "y", "circularity", "edge_sharpness"]


def has_colonies(project: Project) -> bool:
    return is_culture_project(project) and MeasurementService(project).config.object_type == "colonies"


def get_site_histories(project: Project, image_ids: Sequence[int]) -> dict[int, list[ImageLocation]]:
    """Return, by image id, one image per scan of the same site and culture, oldest first and ending with
    itself.

    The list holds only the image itself if it has no well, or if any scan has several images of its site.
    """
    locations = get_image_locations(project, image_ids)
    sites: dict[tuple, dict[float, list[ImageLocation]]] = defaultdict(lambda: defaultdict(list))
    for location in PlacementRepository(project.database).list_culture_locations(
        {location.culture for location in locations.values() if location.culture}
    ):
        sites[location.culture, location.site][location.rank or 0].append(location)
    histories = {}
    for image_id, location in locations.items():
        scans = sites.get((location.culture, location.site), {})
        earlier_scans = [
            scan_locations for rank, scan_locations in scans.items() if rank < (location.rank or 0)
        ]
        is_unambiguous = all(len(scan_locations) == 1 for scan_locations in scans.values())
        histories[image_id] = [scan_locations[0] for scan_locations in earlier_scans if is_unambiguous] + [
            location
        ]
    return histories


class CloneCandidates:
    """The colonies in some of a project's fields. Fields that are not yet measured are skipped.

    So are `stale_image_ids`, whose stored masks differ from the measured ones, until `remeasure_images` is
    called. The other fields of their mosaics are included, and a colony that several fields show is ranked once.
    """

    def __init__(self, project: Project, image_ids: Sequence[int]) -> None:
        if len(image_ids) > MAX_FIELD_COUNT:
            raise LimitExceededError(
                f"Clones ranks up to {MAX_FIELD_COUNT} fields at a time. Choose a plate, and one of its wells."
            )
        self.project, self.measurement_service = project, MeasurementService(project)
        mosaic_image_ids = [
            member
            for layout in list_mosaics(project, image_ids)
            if len(layout.distinct_members) > 1
            for member in layout.members
        ]
        self.histories = get_site_histories(project, list(dict.fromkeys([*image_ids, *mosaic_image_ids])))
        self._mosaic_by_image_id: dict[int, MosaicMeasurements] = {}
        self._mask_cache: dict[int, list[ObjectMask]] = {}
        self._field_count_by_site = Counter(
            (scans[-1].well, scans[-1].site) for scans in self.histories.values()
        )
        # The fields and their earlier scans.
        self.image_ids = sorted(
            {location.image for history in self.histories.values() for location in history}
        )
        outdated_ids = set(self.measurement_service.get_outdated_image_ids(self.image_ids))
        measurements = self.measurement_service.load_results(
            image_id for image_id in self.image_ids if image_id not in outdated_ids
        )
        measurements = {
            image_id: measurement for image_id, measurement in measurements.items() if measurement.shape
        }
        # Training may have stored different masks since a field was measured.
        ids_with_stored_masks = {
            sample.image_id
            for sample in project.samples.list_by_segmenter(
                self.measurement_service.config.segmenter.name, measurements
            )
        }
        self.stale_image_ids = [
            image_id
            for image_id in ids_with_stored_masks
            if [object_mask.mask.sum() for object_mask in self.get_masks(image_id)]
            != list(measurements[image_id].areas)
        ]
        self.measurements: dict[int, Measured] = {
            image_id: measurements[image_id]
            for image_id in measurements
            if image_id not in self.stale_image_ids
        }

    def get_masks(self, image_id: int) -> list[ObjectMask]:
        if image_id not in self._mask_cache:
            self._mask_cache[image_id] = self.measurement_service.get_object_masks(image_id)
        return self._mask_cache[image_id]

    def get_mosaic(self, image_id: int) -> MosaicMeasurements:
        """Return the mosaic of a field whose rows in the table have a `specimen`."""
        return self._mosaic_by_image_id[image_id]

    def get_mosaic_colony(self, colony: Any) -> MosaicColony:
        """`colony` is a row of the table that has a `specimen`."""
        return self.get_mosaic(colony.image).colonies[colony.object_number - 1]

    def get_history(self, image_id: int) -> list[ImageLocation]:
        """Return the measured scans of a field's site, up to and including the field."""
        return [location for location in self.histories[image_id] if location.image in self.measurements]

    def describe_location(self, image_id: int) -> str:
        """Return a field's well and site, or its name if they are not unique among the fields."""
        location = self.histories[image_id][-1]
        if not location.well or self._field_count_by_site[location.well, location.site] > 1:
            return location.name
        return location.well if location.site is None else f"{location.well}, site {location.site}"

    def build_table(self, progress: ProgressCallback = ignore_progress) -> pd.DataFrame:
        """Return a row per colony, excluding fragments, as `ranking.rank_colonies` gives. It may be empty.

        The `place` column is the index of the colony's mask in `image`. `listed_by` is the user who
        shortlisted it, if any. For a colony that `spans_fields`, `image` is the field that shows most of it.
        """
        mosaics = self.measurement_service.measure_mosaics(
            self.histories.keys() & self.measurements, progress
        )
        self._mosaic_by_image_id = {member: mosaic for mosaic in mosaics for member in mosaic.layout.members}
        image_ids = [
            image_id
            for image_id in self.histories
            if image_id in self.measurements and len(self.measurements[image_id].object_values)
        ]
        columns_by_field = list(
            map_parallel(
                self._compute_field_columns, image_ids, "Ranking the colonies of each field", progress
            )
        )
        if not columns_by_field:
            return pd.DataFrame()
        colonies = pd.DataFrame(
            {
                name: [value for field_columns in columns_by_field for value in field_columns[name]]
                for name in columns_by_field[0]
            }
        )
        colonies = self._merge_mosaic_rows(colonies, mosaics)
        colonies = colonies[colonies.fragment == 0]
        if colonies.empty:
            return pd.DataFrame()
        pixel_sizes = colonies.pixel_size_um
        colonies = colonies.assign(scale=pixel_sizes if pixel_sizes.notna().all() else 1.0)
        return rank_colonies(
            colonies.join(self._build_grade_columns(colonies)).assign(
                listed_by=list(self._iter_shortlist_authors(colonies))
            )
        )

    def _merge_mosaic_rows(self, pieces: pd.DataFrame, mosaics: Sequence[MosaicMeasurements]) -> pd.DataFrame:
        """Return `pieces` with one row for each colony of `mosaics`, that of its largest piece."""
        pieces = pieces.assign(specimen="", spans_fields=False, object_number=pieces.place + 1)
        is_in_mosaic = pieces.image.isin(self._mosaic_by_image_id)
        rows_by_piece = {(row["image"], row["place"]): row for row in pieces[is_in_mosaic].to_dict("records")}
        rows = []
        for mosaic in mosaics:
            for object_number, (colony, traits) in enumerate(
                zip(mosaic.colonies, self._compute_mosaic_traits(mosaic), strict=True), 1
            ):
                if (row := rows_by_piece.get(colony.pieces[0])) is None:
                    continue
                values = dict(zip((*COLUMNS, *TRAITS), (*colony.values, *traits), strict=True))
                row |= {"specimen": mosaic.specimen_id, "object_number": object_number}
                row["gap"] = values["gap"] / get_mosaic_scale(mosaic.layout)
                if colony.spans_fields:
                    row |= {name: values[name] for name in (*_MEASUREMENT_COLUMNS, "fragment", "patchiness")}
                    row |= {
                        "spans_fields": True,
                        "width": 2 * np.sqrt(values["area"] / np.pi),
                        "cut": bool(values["cut_by_frame"]),
                        "differentiated": float(np.array(colony.differentiated_fraction, float)),
                    }
                rows.append(row)
        if not mosaics:
            return pieces
        return pd.DataFrame(pieces[~is_in_mosaic].to_dict("records") + rows, columns=pieces.columns)

    def _compute_mosaic_traits(self, mosaic: MosaicMeasurements) -> np.ndarray:
        """Return a row of `TRAITS` for each colony, in pixels of the scaled mosaic."""
        service, layout = self.measurement_service, mosaic.layout

        def compute_traits() -> bytes:
            fields = service.load_measured_fields(layout.members)
            image, _ = MosaicMeasurer(service.config, layout, fields, service.cache).render_image()
            return measure_colony_traits(image, list(map(ObjectMask.from_bytes, encoded_masks))).tobytes()

        encoded_masks = [colony.encoded_mask for colony in mosaic.colonies]
        traits = service.open_image(layout.members[0]).get_or_compute(
            compute_traits,
            *(
                "mosaic traits",
                CACHE_VERSION,
                mosaic.specimen_id,
                sha256(b"".join(encoded_masks)).hexdigest(),
            ),
        )
        return np.frombuffer(traits).reshape(-1, len(TRAITS))

    def _list_pieces(self, colony: Any) -> Sequence[tuple[int, int]]:
        """Return the image id and mask index of `colony` in each field that shows it."""
        return self.get_mosaic_colony(colony).pieces if colony.specimen else [(colony.image, colony.place)]

    def _compute_field_columns(self, image_id: int) -> dict[str, Any]:
        """Return the table columns for one field's colonies."""
        measurement, history = self.measurements[image_id], self.get_history(image_id)
        scans = [
            SiteScan(
                self.measurements[location.image].areas,
                self.measurements[location.image].is_cut_by_frame,
                self._find_parent_indices(history[scan_index - 1].image, location.image)
                if scan_index
                else None,
                location.hours,
            )
            for scan_index, location in enumerate(history)
        ]
        lineages = trace_lineages(scans)
        with self.measurement_service.open_image(image_id) as cached_image:
            traits = cached_image.get_or_compute(
                lambda: measure_colony_traits(
                    cached_image.image, self.measurement_service.get_object_masks(image_id)
                ).tobytes(),
                *("colony traits", CACHE_VERSION, self._hash_measurements(image_id)),
            )
        columns = dict(zip(TRAITS, np.frombuffer(traits).reshape(-1, len(TRAITS)).T, strict=True))
        columns |= {name: measurement.object_values[:, COLUMNS.index(name)] for name in _MEASUREMENT_COLUMNS}
        colony_count = len(lineages)
        return columns | {
            "image": [image_id] * colony_count,
            "place": range(colony_count),
            "width": 2 * np.sqrt(measurement.areas / np.pi),
            "pixel_size_um": [measurement.pixel_size_um or np.nan] * colony_count,
            "cut": measurement.is_cut_by_frame,
            "differentiated": np.array(measurement.differentiated_fractions, float),
            "followed": [scans[-1].parents is not None] * colony_count,
            "merged": [lineage.is_merged for lineage in lineages],
            "growth": np.array([lineage.growth_ratio for lineage in lineages], float),
            "doubling_hours": np.array([lineage.doubling_hours for lineage in lineages], float),
            "forebears": [lineage.ancestors for lineage in lineages],
        }

    def _find_parent_indices(self, earlier_image_id: int, later_image_id: int) -> ParentIndices | None:
        def track_colonies() -> bytes:
            shape = self.measurements[later_image_id].shape
            if shape is None or shape != self.measurements[earlier_image_id].shape:
                return json.dumps(None).encode()
            earlier_masks, later_masks = map(
                self.measurement_service.get_object_masks, (earlier_image_id, later_image_id)
            )
            return json.dumps(find_parents(earlier_masks, later_masks, shape)).encode()

        key = (
            "colony parents",
            CACHE_VERSION,
            self._hash_measurements(earlier_image_id),
            self._hash_measurements(later_image_id),
        )
        return json.loads(
            self.measurement_service.open_image(later_image_id).get_or_compute(track_colonies, *key)
        )

    def _hash_measurements(self, image_id: int) -> str:
        """Return a proxy for a hash of the masks: the measurements change with them, and are already
        loaded.
        """
        return sha256(self.measurements[image_id].object_values.tobytes()).hexdigest()

    def _build_grade_columns(self, colonies: pd.DataFrame) -> pd.DataFrame:
        """Return the grade columns, from each colony's own label or grade, or else from its field's."""
        image_ids = {*colonies.image, *self._mosaic_by_image_id}
        segmenter_name = self.measurement_service.config.segmenter.name
        key_by_sample = {
            sample.id: (sample.image_id, sample.object_number)
            for sample in self.project.samples.list_by_segmenter(segmenter_name, image_ids)
        }
        grade_by_key: dict[tuple[int | None, int], tuple[str, str | None]] = {}
        for final_grade in self.project.grades.list_latest(image_ids):
            key = (
                key_by_sample.get(final_grade.result.sample_id or 0)
                if final_grade.object_number
                else (final_grade.result.image_id, 0)
            )
            if key and final_grade.state in ("automatic", "answered", "unusable"):
                grade_by_key[key] = (
                    "graded" if final_grade.state == "automatic" else "labelled",
                    final_grade.grade or None,
                )
        labels = self.project.labels.get_answers(key_by_sample)
        grade_by_key |= {
            key_by_sample[sample_id]: ("labelled", label.name)
            for sample_id, label in labels.items()
            if sample_id in key_by_sample
        }
        bad_class_names, best_class_name, rows = (
            get_bad_classes(self.project),
            get_healthy_class(self.project),
            [],
        )
        colony: Any
        for colony in colonies.itertuples():
            keys = [(image_id, colony_index + 1) for image_id, colony_index in self._list_pieces(colony)]
            colony_grade = next(filter(None, map(grade_by_key.get, keys)), None)
            verb, class_name = colony_grade or grade_by_key.get((colony.image, 0), ("", None))
            description = (
                f"{'It' if colony_grade else 'Its field'} is {verb} {class_name}." if class_name else ""
            )
            score_factor = (
                BAD_GRADE_FACTOR
                if class_name in bad_class_names
                else INTERMEDIATE_GRADE_FACTOR
                if best_class_name and class_name not in (best_class_name, None)
                else 1.0
            )
            rows.append(
                (
                    description,
                    score_factor,
                    bool(verb) and not class_name,
                    class_name if colony_grade and verb == "labelled" else None,
                )
            )
        return pd.DataFrame(rows, colonies.index, ["grade", "grade_worth", "unusable", "label"])

    def _iter_shortlist_authors(self, colonies: pd.DataFrame) -> Iterator[str]:
        """Yield the user who shortlisted each colony, or "".

        The latest choice for the colony or any of its ancestors decides, so a shortlist carries over to
        later scans.
        """
        choices: dict[tuple[int, int], ShortlistEntry] = {}
        for choice in ShortlistRepository(self.project.database).list_entries(self.measurements):
            for colony_index, object_mask in enumerate(self.get_masks(choice.image_id)):
                row, column = choice.y - object_mask.top, choice.x - object_mask.left
                height, width = object_mask.mask.shape
                if 0 <= row < height and 0 <= column < width and object_mask.mask[row, column]:
                    choices[choice.image_id, colony_index] = choice
        colony: Any
        for colony in colonies.itertuples():
            lineage = zip(reversed(self.get_history(colony.image)), colony.forebears, strict=False)
            lineage_choices = [
                choices[key]
                for scan, colony_indices in lineage
                for colony_index in colony_indices
                if (key := (scan.image, colony_index)) in choices
            ]
            lineage_choices += [choices[piece] for piece in self._list_pieces(colony) if piece in choices]
            yield max(lineage_choices).author if lineage_choices and max(lineage_choices).is_listed else ""


@write_service
def shortlist_colony(
    project: Project, image_id: int, object_mask: ObjectMask, is_listed: bool, author: str
) -> None:
    """Add a colony to the shortlist, or remove it. This is idempotent."""
    x, y = map(int, find_innermost_point(object_mask))
    ShortlistRepository(project.database).add_entry(image_id, x, y, is_listed, author)


def open_colony_labeling_session(project: Project, author: str) -> LabelingSession:
    return LabelingSession(project, author, "clones")


@write_service
def label_colony(
    project: Project, image_id: int, object_mask: ObjectMask, class_name: str | None, author: str
) -> None:
    """Label a colony with `class_name`, or as unusable if None. The field's masks are stored, since the
    label refers to one.
    """
    measurement_service = MeasurementService(project)
    encoded_masks = [field_mask.to_bytes() for field_mask in measurement_service.get_object_masks(image_id)]
    with project.database.transaction():
        samples = project.samples.add_objects(
            image_id, measurement_service.config.segmenter.name, encoded_masks
        )
        sample = next(
            (
                candidate
                for candidate in samples
                if project.samples.get_mask(candidate.id) == object_mask.to_bytes()
            ),
            None,
        )
        if sample is None:
            raise InvalidParameterError("This field's segmentation has just changed. Click the colony again.")
        author_labels = [
            label for label in project.labels.list_latest_per_author([sample.id]) if label.author == author
        ]
        # A double click must not add two undo steps.
        if not author_labels or author_labels[-1].name != class_name:
            open_colony_labeling_session(project, author).label_samples({sample.id: class_name})
