"""Fit the starter model, and score it by colony on the folds of `benchmarks.specimens`.

    python -m benchmarks.starter [--save]

`--save` replaces `models/starter.json`. The Allen images are only scored.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import DATA_DIRECTORY, report_result
from benchmarks.specimens import RECIPE, SpecimenBenchmark, report_accuracy, report_fraction
from cellqc.classification.starter import fit_starter_model, is_single_colony, select_textures
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.extraction.extractor import iter_extracted_features
from cellqc.features.specimen import form_specimens, measure_specimen
from cellqc.io.discovery import discover_images
from cellqc.metrics.folds import make_grouped_folds
from cellqc.registration.mosaic import MosaicLayout
from cellqc.storage.starter import save_starter_model

TRAINING_DATA = (
    "37 colonies of the H9 embryonic stem cell line, photographed in phase contrast at 40x on one microscope, "
    "and graded by Mamaeva et al. (Int. J. Mol. Sci. 24, 140, doi:10.3390/ijms24010140)"
)


def is_suggested(model, specimen, textures):
    field_textures = textures[list(specimen.layout.distinct_members)]
    return is_single_colony(specimen) and model.domain.contains(field_textures)


def cross_validate_and_fit(benchmark, seed_count=10):
    dataset, cell_maps = benchmark.dataset, dict(enumerate(benchmark.cell_maps))
    specimens = [specimen for layout in benchmark.layouts for specimen in form_specimens(layout, cell_maps)]
    first_rows = np.array([specimen.layout.members[0] for specimen in specimens])
    textures, is_bad = select_textures(dataset.features), dataset.labels == dataset.classes.index("bad")

    def fit_on_rows(rows):
        indices = np.flatnonzero(np.isin(first_rows, rows))
        return fit_starter_model(
            [specimens[index] for index in indices],
            is_bad[first_rows[indices]],
            benchmark.colony_ids[first_rows[indices]].astype(int),
            textures,
        )

    records = []
    for seed in range(seed_count):
        for train_rows, test_rows in make_grouped_folds(dataset.labels, benchmark.colony_ids, 5, seed):
            model = fit_on_rows(train_rows)
            records += [
                (seed, row, model.predict_bad_probability(specimen), is_suggested(model, specimen, textures))
                for specimen in specimens
                for row in specimen.layout.members
                if row in test_rows
            ]
    images = pd.DataFrame(records, columns=["seed", "row", "p_bad", "suggested"])
    images = images.assign(colony=benchmark.colony_ids[images.row], is_bad=is_bad[images.row])
    report_accuracy("H9, every specimen", images)
    report_fraction("  images that get a suggestion", images, "suggested")
    report_accuracy("H9, specimens that get a suggestion", images[images.suggested])
    return replace(fit_on_rows(first_rows), training_data=TRAINING_DATA)


def report_allen_images(model, load_settings, cache):
    sources = discover_images(sorted((DATA_DIRECTORY / "allen-ipsc-colonies").glob("*/*.jpg")), load_settings)
    good_count = in_domain_count = suggested_count = 0
    for extracted, cell_map in zip(
        list(iter_extracted_features(sources, RECIPE, load_settings, cache)),
        load_cell_maps(sources, RECIPE, load_settings, cache),
        strict=True,
    ):
        layout = MosaicLayout((0,), ((0, 0),), (extracted.properties.shape,))
        specimen, textures = measure_specimen(layout, {0: cell_map}), select_textures(extracted.features)
        good_count += model.predict_bad_probability(specimen) <= 0.5
        in_domain_count += model.domain.contains(textures)
        suggested_count += is_suggested(model, specimen, textures)
    print("Allen")
    report_result("  called good, ignoring the domain", f"{good_count} of {len(sources)}", "target 80%")
    report_result("  with a texture in the domain", f"{in_domain_count} of {len(sources)}")
    report_result("  that get a suggestion", f"{suggested_count} of {len(sources)}")


def main():
    benchmark = SpecimenBenchmark()
    model = cross_validate_and_fit(benchmark)
    if "--save" in sys.argv:
        save_starter_model(model)
    report_allen_images(model, benchmark.dataset.load_settings, benchmark.cache)


if __name__ == "__main__":
    main()
