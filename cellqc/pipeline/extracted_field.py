"""What the pipeline extracts from one input, before anything is graded."""

from dataclasses import dataclass

import numpy as np

from cellqc.extraction.extractor import ExtractedFeatures
from cellqc.pipeline.measurement_result import Measured


@dataclass(frozen=True, eq=False)
class ExtractedField:
    """One input's features and measurements. It holds no pixels, so many can stay in memory."""

    extracted_features: ExtractedFeatures
    # None if the image did not open, or was not measured.
    measurements: Measured | None = None
    uncertain_segmentation: bool = False
    # Set for a grader of specimens, if the image opened.
    cell_map: np.ndarray | None = None
