"""A model's card in plain sentences, for the page, the terminal and reports."""

from collections.abc import Sequence
from itertools import groupby

from cellqc.classification.card import ExpectedPerformance
from cellqc.classification.confounders import CONFOUNDER_DESCRIPTIONS, ImageConfounder
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.model import Model
from cellqc.metrics.classification import ClassificationScores

SYNTHETIC_MODEL_NOTICE = (
    "This model learnt from synthetic images. It shows how CellQC works, and grades no real image."
)
AWAITING_CONFIRMATION_NOTICE = (
    "Every image goes to review until a person confirms that this difference is meant."
)


def format_with_interval(fraction: float | None, interval: Sequence[float] | None) -> str:
    return (
        "not tested"
        if fraction is None or interval is None
        else f"{fraction:.1%} ({interval[0]:.0%} to {interval[1]:.0%})"
    )


def describe_accuracy(model: Model, expected_performance: ExpectedPerformance) -> str:
    scores = model.card.scores
    accuracy_text = format_with_interval(scores.accuracy, scores.accuracy_interval)
    if specimens := model.card.specimens:
        specimen_accuracy_text = format_with_interval(
            specimens.scores.accuracy, specimens.scores.accuracy_interval
        )
        return (
            f"On specimens it had not seen, it was right {specimen_accuracy_text} of the time, and on their images {accuracy_text}. "
            f"Always guessing the commonest class scores {specimens.scores.baseline:.0%} by specimen. With the "
            f"classes weighted equally, it scores {specimens.scores.balanced_accuracy:.0%}, and the number of "
            f"fields or the photographed area alone scores {specimens.confounder_accuracy:.0%}."
        )
    if expected_performance.accuracy is not None:
        return (
            f"On images like the project's, its best grade should be right about {expected_performance.accuracy:.0%} of the "
            f"time. On the labelled images, many of them picked for being hard, it was right {accuracy_text} of the "
            "time when it had not seen them."
        )
    return (
        f"On images it had not seen, it was right {accuracy_text} of the time. "
        f"Always guessing the commonest class scores {scores.baseline:.0%}."
    )


def describe_review_rate(expected_performance: ExpectedPerformance) -> str:
    if expected_performance.graded_accuracy is None:
        return "Expect every image to go to review: the model is not yet sure enough to grade alone."
    unit = "specimens" if expected_performance.by_specimen else "images"
    return (
        f"Expect about {expected_performance.review_fraction:.0%} of {unit} to go to review, and about "
        f"{expected_performance.graded_accuracy:.0%} of the rest to be graded correctly."
    )


def describe_confounder(confounder: ImageConfounder) -> str:
    return (
        f"The classes can be told apart by {CONFOUNDER_DESCRIPTIONS[confounder.kind]} alone. That is right "
        f"{confounder.accuracy:.0%} of the time, and the model {confounder.model_accuracy:.0%}, so the model may "
        "have learnt nothing about the cells."
    )


def describe_typical_value(confounder: ImageConfounder, class_index: int) -> str:
    """Describe the typical value of `confounder` in the class at `class_index`."""
    value = confounder.class_medians[class_index]
    if confounder.kind == "marks":
        return "with a mark" if value else "with no mark"
    if confounder.kind == "field_count":
        return f"one of {value:,.0f} fields"
    if confounder.kind == "photographed_area":
        return (
            f"from {value / min(filter(None, confounder.class_medians)):.1f} times the smallest class's area"
        )
    return f"{value:,.0f} pixels long" if confounder.kind == "size" else f"brightness {value:.0f} of 255"


def describe_metadata_confounders(model: Model) -> list[str]:
    """Return a sentence for each metadata key, date or plate, that is confounded with a class."""
    sentences = []
    for metadata_key, confounders in groupby(
        model.card.metadata_confounders, lambda confounder: confounder.metadata_key
    ):
        pairs_text = "; ".join(
            f"{confounder.class_name} is from {confounder.value}" for confounder in confounders
        )
        sentences.append(
            f"A class goes with a {metadata_key}: {pairs_text}. The model may have learnt the {metadata_key} and not the class. "
            f"Label each class on several {metadata_key}s."
        )
    return sentences


def get_graded_unit_scores(model: Model) -> ClassificationScores:
    """The scores by specimen if the model grades those, and otherwise by sample."""
    return model.card.specimens.scores if model.card.specimens else model.card.scores


def count_tested_labels(model: Model) -> list[int]:
    """Return the number of samples or specimens per class that `get_graded_unit_scores` includes."""
    return [sum(row) for row in get_graded_unit_scores(model).confusion]


def describe_untested_labels(model: Model) -> str:
    """Explain why the scores include fewer labels than the model was trained on, or return ""."""
    card, tested_count = model.card, sum(map(sum, model.card.scores.confusion))
    accepted_count = sum(card.class_counts.values()) - tested_count - card.machine_label_count
    counts_by_origin = {
        "from the machine": card.machine_label_count,
        "that people gave in response to a suggestion": accepted_count,
    }
    untested_text = " and ".join(f"{count:,} {origin}" for origin, count in counts_by_origin.items() if count)
    return untested_text and (
        f"The scores count the {tested_count:,} labels that make a fair test. The model also learnt from "
        f"{untested_text}, which would bias a test."
    )


def describe_training_data(model: Model) -> str:
    card = model.card
    counts_text = ", ".join(f"{count:,} {name}" for name, count in card.class_counts.items())
    data_text = f"{sum(card.class_counts.values()):,} labels ({counts_text})"
    if specimens := card.specimens:
        counts_text = ", ".join(f"{count:,} {name}" for name, count in specimens.class_counts.items())
        specimen_count = sum(specimens.class_counts.values())
        data_text = (
            f"{sum(card.class_counts.values()):,} images, which form {specimen_count:,} specimens ({counts_text}): "
            f"{specimen_count - specimens.lone_field_count:,} colonies, of which {specimens.mosaic_count:,} are mosaics, "
            f"and {specimens.lone_field_count:,} lone fields of cut colonies"
        )
    return (
        f"Trained on {data_text}, with the recipe {model.recipe.name}. "
        f"Tested by {card.fold_count}-fold cross-validation, seed {card.seed}. {card.grouping}"
    )


def describe_model_card(model: Model) -> list[str]:
    """Return the model's card as sentences."""
    expected_performance, confounder_sentences = estimate_performance(model), []
    for confounder in model.card.image_confounders:
        typical_text = "; ".join(
            f"{name}: {describe_typical_value(confounder, class_index)}"
            for class_index, name in enumerate(model.classes)
        )
        confounder_sentences.append(f"{describe_confounder(confounder)} Typical images are {typical_text}.")
    review_text = describe_review_rate(expected_performance)
    if model.awaits_confirmation:
        review_text = f"{AWAITING_CONFIRMATION_NOTICE} If it is, train again with --allow-shortcuts."
    sentences = [
        SYNTHETIC_MODEL_NOTICE * model.synthetic,
        describe_accuracy(model, expected_performance),
        *confounder_sentences,
        review_text,
        *describe_metadata_confounders(model),
        expected_performance.warning,
        describe_training_data(model),
        describe_untested_labels(model),
        *model.card.notes,
    ]
    return [sentence for sentence in sentences if sentence]
