"""A saved model's card, in terms of the project's current classes and labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cellqc.classification.model import Model
from cellqc.core.record_types import ModelRecord
from cellqc.metrics.class_merging import find_one_vs_rest_class, format_rest_class_name
from cellqc.metrics.thresholds import Aims
from cellqc.storage.project import Project


def build_display_names(classes: Sequence[str], current_names: Mapping[str, str]) -> dict[str, str]:
    """Map the class names of a stored result to distinct names to display.

    `current_names` maps them to the project's classes. Classes that were scored separately stay distinct,
    even if they have since been merged.
    """
    name_counts = Counter(current_names.values())
    display_names = {
        old_name: new_name
        if name_counts[new_name] == 1 or old_name == new_name
        else f"{old_name} (now {new_name})"
        for old_name, new_name in current_names.items()
    }
    if positive_class := find_one_vs_rest_class(classes):
        rest_class = format_rest_class_name(positive_class)
        if display_names.get(rest_class, rest_class) == rest_class:
            display_names[rest_class] = format_rest_class_name(
                display_names.get(positive_class, positive_class)
            )
    return display_names


def rename_target_classes(targets: Aims, new_names: Mapping[str, str]) -> Aims:
    if not targets.feared:
        return targets
    true_class, predicted_class = (new_names.get(name, name) for name in targets.feared)
    return replace(targets, feared=(true_class, predicted_class))


def apply_current_class_names(project: Project, model_id: int, model: Model) -> Model:
    """Return `model` with the project's current class names, for display only."""
    display_names = build_display_names(model.classes, project.models.get_current_class_names(model_id))
    new_names = {name: display_names.get(name, name) for name in model.classes}
    if list(new_names.values()) == model.classes:
        return model

    def rename_keys(class_counts: dict[str, int]) -> dict[str, int]:
        return {new_names[name]: count for name, count in class_counts.items()}

    card = model.card
    return replace(
        model,
        classes=list(new_names.values()),
        targets=rename_target_classes(model.targets, new_names),
        card=replace(
            card,
            class_counts=rename_keys(card.class_counts),
            specimens=card.specimens
            and replace(card.specimens, class_counts=rename_keys(card.specimens.class_counts)),
            metadata_confounders=[
                replace(confounder, class_name=new_names[confounder.class_name])
                for confounder in card.metadata_confounders
            ],
        ),
    )


def has_merged_classes(project: Project, saved_model: ModelRecord) -> bool:
    """Return whether two of the model's classes are now one class of the project."""
    current_names = project.models.get_current_class_names(saved_model.id)
    return len(set(current_names.values())) < len(current_names)


def describe_outdated_card(project: Project, saved_model: ModelRecord, model: Model) -> str:
    """Return why the card of `model` is outdated, or "" if it is current."""
    new_label_count = sum(label.time > model.card.created for label in project.labels.get_answers().values())
    reasons = []
    if has_merged_classes(project, saved_model):
        reasons.append("It counts classes apart that have since been merged.")
    if new_label_count:
        reasons.append(
            f"It leaves out {new_label_count:,} label{'s' * (new_label_count != 1)} given or changed since the model was trained."
        )
    return (
        f"This card is outdated. {' '.join(reasons)} Train again, or test the model on Compare."
        if reasons
        else ""
    )
