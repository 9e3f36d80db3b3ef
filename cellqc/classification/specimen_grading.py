"""Grading a specimen: all its fields get one grade, and go to review together."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cellqc.classification.model import Model
from cellqc.classification.specimen_model import predict_specimens
from cellqc.core.cache import build_cache_key
from cellqc.core.types import GradingResult, format_confidence
from cellqc.extraction.extractor import ExtractedFeatures
from cellqc.features.morphology_description import describe_morphology, list_findings
from cellqc.features.specimen import Specimen

# A specimen goes to review once blurred, blank or saturated fields hold this fraction of its cell area.
_MAX_LOW_QUALITY_FRACTION = 0.25
_ANOMALY_IN_OTHER_FIELD_MESSAGE = (
    "Another field of this colony has an area unlike anything that the model learnt from."
)


def compute_specimen_id(fingerprints: Iterable[str]) -> str:
    """Return an identifier that depends only on the pixels of the specimen's fields."""
    return f"S-{build_cache_key(sorted(set(fingerprints)))[:12]}"


def grade_specimen(
    model: Model, specimen: Specimen, fields: Mapping[int, ExtractedFeatures]
) -> dict[int, GradingResult]:
    """Return a result for each member. `model.find_incompatibility` must be None for each of their `fields`."""
    assert model.specimen_model
    members = specimen.layout.members
    properties = {
        member: field_properties for member in members if (field_properties := fields[member].properties)
    }
    vectors = {member: features.values[0] for member in members if (features := fields[member].features)}
    classifier = model.specimen_model.get_classifier(specimen.is_lone_field)
    policy = model.specimen_model.create_policy(specimen.is_lone_field, model.classes, model.targets)
    weighted_reasons = [
        (weight, review_reason)
        for member, weight in zip(specimen.layout.distinct_members, specimen.field_weights, strict=True)
        if (review_reason := model.check_input_quality(properties[member]))
    ]
    input_reason = (
        max(weighted_reasons)[1]
        if sum(weight for weight, _ in weighted_reasons) >= _MAX_LOW_QUALITY_FRACTION
        else None
    )
    predictions = predict_specimens(classifier.estimator, specimen.compute_vector(vectors)[None])
    (result,) = model.create_results([""], predictions, policy, classifier.max_distance, input_reason)
    if result.cause == "uncertain" and not policy.has_enough_specimens:
        reason = f"Uncertain: probably {result.grade} ({format_confidence(result.confidence or 0)}), from one field."
        result = replace(result, reason=reason, prediction_set=())

    results = {member: model.check_anomalies(result, fields[member].patches) for member in members}
    if any(field_result.cause == "unusual_area" for field_result in results.values()):
        other_field_result = replace(
            result,
            status="review",
            cause="unusual_area",
            reason=_ANOMALY_IN_OTHER_FIELD_MESSAGE,
            prediction_set=(),
        )
        results = {
            member: field_result if field_result.cause == "unusual_area" else other_field_result
            for member, field_result in results.items()
        }
    description = describe_morphology(specimen.morphology)
    specimen_id = compute_specimen_id(
        field_properties.fingerprint for field_properties in properties.values()
    )
    return {
        member: replace(
            field_result,
            file=fields[member].source.name,
            reason=f"{field_result.reason} {description}".strip(),
            in_training=properties[member].fingerprint in model.fingerprints,
            specimen=specimen_id,
            field_count=len(members),
            description=description,
            findings=tuple(list_findings(specimen.morphology)),
        )
        for member, field_result in results.items()
    }
