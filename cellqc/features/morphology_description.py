"""A colony's morphology in a biologist's terms. The thresholds choose words only, and never a grade."""

from bisect import bisect_right

from cellqc.core.types import Finding
from cellqc.features.colony_morphology import ColonyMorphology

_MIN_PARTLY_LOOSE_FRACTION, _MIN_MOSTLY_LOOSE_FRACTION = 0.15, 0.5
_DENSITY_LABELS = ("compact", "partly compact", "mostly loose cells")
_MIN_LOOSE_REGION_FRACTION = 0.5
# In patches: about a quarter of a field's width.
_MIN_DEEP_INDENTATION_PATCHES = 16
_MIN_IRREGULAR_CONCAVITY = 0.2
_MIN_RAGGED_ROUGHNESS = 0.13
# The major axis is twice the minor axis.
_MIN_ELONGATION = 0.5


def list_findings(morphology: ColonyMorphology) -> list[Finding]:
    candidates = [
        (
            "a region of loose cells",
            morphology.worst_region >= _MIN_LOOSE_REGION_FRACTION
            and morphology.loose_fraction < _MIN_MOSTLY_LOOSE_FRACTION,
            morphology.worst_region_location,
        ),
        (
            "a deep indentation or hole",
            morphology.indentation_depth >= _MIN_DEEP_INDENTATION_PATCHES,
            morphology.indentation_location,
        ),
        (
            "a ragged edge",
            morphology.edge_roughness >= _MIN_RAGGED_ROUGHNESS,
            morphology.roughest_edge_location,
        ),
    ]
    return [Finding(text, location) for text, is_present, location in candidates if is_present and location]


def describe_morphology(morphology: ColonyMorphology) -> str:
    """For example, "Compact, elongated, with a ragged edge." """
    if not morphology.largest_region_fraction:
        return "No colony was found."
    adjectives = [
        _DENSITY_LABELS[
            bisect_right((_MIN_PARTLY_LOOSE_FRACTION, _MIN_MOSTLY_LOOSE_FRACTION), morphology.loose_fraction)
        ]
    ]
    if morphology.concavity >= _MIN_IRREGULAR_CONCAVITY:
        adjectives.append("irregular")
    elif morphology.elongation >= _MIN_ELONGATION:
        adjectives.append("elongated")
    elif morphology.elongation < _MIN_ELONGATION:  # NaN, for a cut colony, is neither.
        adjectives.append("rounded")
    details = [finding.text for finding in list_findings(morphology)]
    if morphology.edge_roughness < _MIN_RAGGED_ROUGHNESS and not details:
        details.append("a smooth edge")
    sentence = ", ".join(adjectives).capitalize()
    if details:
        sentence += f", with {' and '.join(filter(None, [', '.join(details[:-1]), details[-1]]))}"
    return f"{sentence}.{' Only part of the colony was photographed.' if morphology.is_cut else ''}"
