"""Colony tracking between scans, on synthetic series with a shifted stage and on a real flask.

The pretrained segmenter segments the colonies, as in a project. An optional argument sets the first seed.
With the argument `ranking`, the ranking is scored against real colony grades instead.
"""

import sys
import time
from collections import Counter
from itertools import pairwise, product

import cv2
import numpy as np
from scipy.stats import bootstrap, mannwhitneyu

from benchmarks.common import DATA_DIRECTORY, create_temporary_workspace, report_result
from cellqc.cultures.clones.lineage import SiteScan, trace_lineages
from cellqc.cultures.clones.ranking import MAX_TOUCHING_GAP_PX, RANKING_CRITERIA, rank_colonies
from cellqc.cultures.clones.tracking import find_parents
from cellqc.cultures.clones.traits import measure_colony_traits
from cellqc.demo.synthetic.cultures import generate_culture_field
from cellqc.io.image_data import ImageData
from cellqc.registry import DEFAULT_SEGMENTER, Part
from cellqc.segmentation.dispatch import segment_objects
from cellqc.services.cultures.clones import CloneCandidates
from cellqc.services.inputs.importing import import_images
from cellqc.services.measurement.project import measure_images
from cellqc.services.projects.images import get_image_names
from tests.image_loading import load_first_field

WELL_SHAPE, FIELD_SHAPE = (780, 1040), (600, 800)
CONFLUENCES, SERIES_COUNT = (0.05, 0.1, 0.19, 0.33), 20


def generate_series(seed):
    """Return each scan's object masks and the founders in each: the true colonies as they first appeared.

    Each scan shows a different part of a larger well, up to 30% of the field away from the previous one.
    """
    rng, founders, scans = np.random.default_rng(seed), [], []
    for confluence in CONFLUENCES:
        well = generate_culture_field(seed, WELL_SHAPE, confluence=confluence, colony_spacing=170)
        component_count, components, _, centers = cv2.connectedComponentsWithStats(
            (well.class_labels > 1).view(np.uint8)
        )
        founded_components = {components[y, x] for x, y in founders}
        founders += [
            centers[component].round().astype(int)
            for component in range(1, component_count)
            if component not in founded_components
        ]
        top, left = rng.integers(0, np.subtract(WELL_SHAPE, FIELD_SHAPE))
        masks = segment_objects(
            ImageData.from_array(well.pixels[top:, left:][: FIELD_SHAPE[0], : FIELD_SHAPE[1]]),
            Part(DEFAULT_SEGMENTER),
        )
        label_image = np.zeros(WELL_SHAPE, int)
        for mask_label, object_mask in enumerate(masks, 1):
            label_image[top:, left:][object_mask.box][object_mask.mask] = mask_label
        founder_labels = np.array([label_image[y, x] for x, y in founders])
        scans.append(
            (
                masks,
                [set(np.flatnonzero(founder_labels == mask_index + 1)) for mask_index in range(len(masks))],
            )
        )
    return scans


def score_series(scans, counts):
    """Add the tracking results of `scans` to `counts`. Truncated colonies are never ranked, so are not
    scored.
    """
    site_scans, blank_image = [], ImageData.from_array(np.ones(FIELD_SHAPE, np.uint8))
    for scan_index, (masks, founders) in enumerate(scans):
        is_truncated = [
            any(
                axis_slice.start < 3 or axis_slice.stop > axis_length - 3
                for axis_slice, axis_length in zip(object_mask.box, FIELD_SHAPE, strict=True)
            )
            for object_mask in masks
        ]
        start = time.process_time()
        parents = find_parents(scans[scan_index - 1][0], masks, FIELD_SHAPE) if scan_index else None
        counts["seconds"] += time.process_time() - start
        site_scans.append(
            SiteScan(
                np.array([object_mask.mask.sum() for object_mask in masks]), np.array(is_truncated), parents
            )
        )
        if not scan_index:
            continue
        counts.update(pairs=1, unmatched=parents is None)
        is_fragment = measure_colony_traits(blank_image, masks)[:, 0]
        for colony_index, lineage in enumerate(trace_lineages(site_scans)):
            colony_founders = founders[colony_index]
            if is_truncated[colony_index] or is_fragment[colony_index]:
                continue
            if true_parents := {
                parent_index
                for parent_index, other_founders in enumerate(scans[scan_index - 1][1])
                if other_founders & colony_founders
            }:
                counts.update(
                    links=1, correct_links=bool(parents) and set(parents[colony_index]) == true_parents
                )
            if any(
                sum(bool(other_founders & colony_founders) for other_founders in earlier_founders) > 1
                for _, earlier_founders in scans[:scan_index]
            ):
                counts.update(merges=1, flagged=lineage.is_merged)
            elif len(colony_founders) > 1:
                counts.update(unobserved_merges=1)
            else:
                counts.update(single=1, false_merges=lineage.is_merged)


def score_real_fields(counts):
    """Score four sites of a flask, imaged on three days. The other two sites were used to tune the
    parameters.
    """
    paths_by_day = [
        sorted(DATA_DIRECTORY.glob(f"ucsd-ipsc-monolayer/day{day}/*.jpg"))[:4] for day in (2, 3, 4)
    ]
    masks_by_day = [
        [segment_objects(load_first_field(path), Part(DEFAULT_SEGMENTER)) for path in paths]
        for paths in paths_by_day
    ]
    for earlier_masks, later_masks in pairwise(masks_by_day):
        for earlier_site, later_site in product(range(4), repeat=2):
            is_rejected = (
                find_parents(earlier_masks[earlier_site], later_masks[later_site], (1536, 2048)) is None
            )
            counts.update(
                {"same_site": 1, "registered": not is_rejected}
                if earlier_site == later_site
                else {"unrelated": 1, "rejected": is_rejected}
            )


def compute_auc(good_scores, bad_scores, axis=-1):
    statistic = mannwhitneyu(good_scores, bad_scores, axis=axis, method="asymptotic").statistic
    return statistic / (good_scores.shape[axis] * bad_scores.shape[axis])


def report_auc(name, scores, is_good):
    """Report the AUC, with a 95% percentile interval from resampling the colonies of each grade."""
    samples = scores[is_good].to_numpy(), scores[~is_good].to_numpy()
    name = f"{name} ({len(samples[0])} good, {len(samples[1])} bad)"
    if min(map(len, samples)) < 2:
        report_result(name, "too few")
        return
    low, high = bootstrap(samples, compute_auc, method="percentile", random_state=0).confidence_interval
    report_result(name, float(compute_auc(*samples)), f"{low:.2f} to {high:.2f}")


def score_ranking(project):
    """Rank the H9 colonies with no labels. A graded colony is the widest object in the fields of its number."""
    import_images(project, paths=[DATA_DIRECTORY / "mamaeva-h9" / "images"], author="Ada", with_labels=False)
    measure_images(project)
    names = get_image_names(project)
    table = CloneCandidates(project, list(names)).build_table()
    table["name"] = table.image.map(names)
    table["colony"], table["is_good"] = (
        table.name.str.extract(r"(\d+)[^/]*$"),
        table.name.str.contains("_good"),
    )
    colonies = table.loc[table.groupby("colony").width.idxmax()]
    for reason, count in colonies.left_out.value_counts().items():
        report_result(f"Colonies left out as {reason}" if reason else "Colonies ranked", count)
    ranked = colonies[colonies.left_out == ""]
    report_auc("AUC of the ranked colonies", ranked.score, ranked.is_good)
    report_auc("AUC with those left out tied last", colonies.score.fillna(0), colonies.is_good)
    # The smallest gaps are raised above the threshold at which a colony is left out.
    rescored = rank_colonies(colonies.assign(cut=False, gap=colonies.gap.clip(lower=MAX_TOUCHING_GAP_PX + 1)))
    for column in ("score", *RANKING_CRITERIA):
        report_auc(f"AUC with none left out: {column}", rescored[column], rescored.is_good)


def score_tracking(first_seed):
    counts = Counter()
    for seed in range(first_seed, first_seed + SERIES_COUNT):
        score_series(generate_series(seed), counts)
    score_real_fields(counts)
    for name, count_key, total_key in [
        ("Synthetic: colonies given exactly their true parents", "correct_links", "links"),
        ("Synthetic: merges flagged", "flagged", "merges"),
        ("Synthetic: single colonies wrongly flagged", "false_merges", "single"),
        ("Synthetic: pairs of scans that could not be lined up", "unmatched", "pairs"),
        ("Real: pairs of scans of one place lined up", "registered", "same_site"),
        ("Real: pairs of scans of different places refused", "rejected", "unrelated"),
    ]:
        report_result(name, f"{counts[count_key]} of {counts[total_key]}")
    report_result("Synthetic: merged colonies that no scan showed apart", counts["unobserved_merges"])
    report_result("Processor seconds to follow one pair of scans", counts["seconds"] / counts["pairs"])


if __name__ == "__main__":
    if sys.argv[1:] == ["ranking"]:
        with create_temporary_workspace() as workspace:
            score_ranking(workspace.create_project("H9", ["good", "bad"]))
    else:
        score_tracking(int(sys.argv[1]) if sys.argv[1:] else 0)
