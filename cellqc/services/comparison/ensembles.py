"""Estimate the cost of an ensemble, and score its members, on a project's data."""

from typing import Any

from cellqc.core.errors import InsufficientLabelsError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.evaluation.cost import RecipeCost, estimate_recipe_cost
from cellqc.evaluation.members import MemberScore, MemberScores, score_members
from cellqc.extraction.extractor import CachedImage
from cellqc.registry import Recipe
from cellqc.services.inputs.project_data import build_project_dataset, open_project_dataset
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project

MEMBER_SCORES_KIND = "members"


def estimate_training_cost(project: Project, recipe: Recipe) -> RecipeCost:
    """Estimate the cost of training `recipe`, from one of the project's labeled images."""
    recipe = get_project_recipe(project, recipe)
    image_dataset = open_project_dataset(project, recipe)
    if not image_dataset.sources:
        raise InsufficientLabelsError(
            "Add labelled images, and the recipe's cost will be measured on one of them."
        )
    image = CachedImage(
        image_dataset.sources[len(image_dataset.sources) // 2],
        image_dataset.load_settings,
        image_dataset.cache,
    ).image
    return estimate_recipe_cost(recipe, image, len(image_dataset.sources), max(len(image_dataset.classes), 2))


def score_project_members(
    project: Project, progress: ProgressCallback = ignore_progress, *, recipe: str | dict[str, Any]
) -> None:
    """Score the members of `recipe`, and store the scores as a project record."""
    resolved_recipe = get_project_recipe(project, recipe)
    scores = score_members(
        build_project_dataset(project, resolved_recipe, progress), resolved_recipe, progress=progress
    )
    body = {
        "recipe": scores.recipe,
        "samples": scores.samples,
        "folds": scores.folds,
        "fused": _encode_score(scores.fused),
        "ensembles": [_encode_score(score) for score in scores.ensembles],
        "members": [_encode_score(score) for score in scores.members],
    }
    project.records.add(MEMBER_SCORES_KIND, resolved_recipe.name, body)


def load_member_scores(project: Project, record_id: int) -> MemberScores:
    body = project.records.get_body(record_id)
    return MemberScores(
        recipe=body["recipe"],
        samples=body["samples"],
        folds=body["folds"],
        fused=_decode_score(body["fused"]),
        ensembles=[_decode_score(score) for score in body["ensembles"]],
        members=[_decode_score(score) for score in body["members"]],
    )


def _encode_score(score: MemberScore) -> dict[str, Any]:
    return {
        "name": score.name,
        "ensemble": score.ensemble,
        "members": score.members,
        "accuracy": score.accuracy,
        "auc": score.auc,
        "auc_added": score.auc_added,
    }


def _decode_score(stored: dict[str, Any]) -> MemberScore:
    return MemberScore(
        name=stored["name"],
        ensemble=stored["ensemble"],
        members=stored["members"],
        accuracy=stored["accuracy"],
        auc=stored["auc"],
        auc_added=stored["auc_added"],
    )
