"""The JSON documents of format 1, upgraded to the schemas of format 2.

Release 0.2.0 migrated a project without adding the keys that format 1 lacked, so a project of format 2 may
still hold such documents. Each function recognizes one by its shape, and returns any other unchanged.
"""

from typing import Any

_DEFAULT_SETTINGS = {
    "template": "",
    "synthetic": False,
    "recipe": "default",
    "regions": None,
    "finder_settings": {},
    "depth": "sharpest",
    "bit_depth": None,
    "reading": 2,
    "nucleus": None,
    "protein": None,
    "groups": "auto",
    "feared": None,
    "feared_error": None,
    "bad_classes": None,
    "well_limit": 0.1,
    "people": [],
}


def rename_texture_segmenter(document: Any) -> Any:
    """Replace "colonies", the name of the texture segmenter in format 1, throughout `document`."""
    if isinstance(document, list):
        return [rename_texture_segmenter(item) for item in document]
    if not isinstance(document, dict):
        return document
    renamed = {key: rename_texture_segmenter(value) for key, value in document.items()}
    for key in ("regions", "finder"):
        part = renamed.get(key)
        if part == "colonies":
            renamed[key] = "texture-colonies"
        elif isinstance(part, dict) and part.get("name") == "colonies":
            part["name"] = "texture-colonies"
    return renamed


def upgrade_recipe(recipe: Any) -> Any:
    """Format 1 had no `scale` or `checks_areas`, and let `steps`, `regions` and `settings` be left out."""
    if not isinstance(recipe, dict) or not _has_none_of(recipe, "scale", "checks_areas"):
        return recipe

    def upgrade_part(part: dict[str, Any]) -> dict[str, Any]:
        return {"settings": {}} | part

    return recipe | {
        "descriptors": [upgrade_part(part) for part in recipe["descriptors"]],
        "learner": upgrade_part(recipe["learner"]),
        "steps": [upgrade_part(part) for part in recipe.get("steps", [])],
        "regions": upgrade_part(recipe["regions"]) if recipe.get("regions") else None,
        "scale": None,
        "checks_areas": False,
    }


def upgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored only the settings that were chosen."""
    if _has_none_of(settings, "bit_depth", "people"):
        settings = _DEFAULT_SETTINGS | settings
    return _upgrade_recipe_at(settings, "recipe")


def upgrade_record(kind: str, body: Any) -> Any:
    if kind == "labelling round" and _has_none_of(body, "graded_share"):
        return body | {"graded_share": None}
    if kind == "curves" and _has_none_of(body, "graded_share", "graded_accuracy"):
        return body | {"graded_share": {}, "graded_accuracy": {}}
    if kind == "comparison":
        summary = body["summary"]
        upgraded = {
            "options": _upgrade_recipe_at(summary["options"], "reference"),
            "results": [_upgrade_recipe_at(result, "recipe") for result in summary["results"]],
        }
        if summary.get("reference"):
            upgraded["reference"] = _upgrade_recipe_at(summary["reference"], "recipe")
        return body | {"summary": summary | upgraded}
    return body


def upgrade_job(kind: str, arguments: dict[str, Any], result: Any) -> tuple[dict[str, Any], Any]:
    """Return the job's arguments and result."""
    if kind == "measure" and "signature" in arguments:
        # In format 1 its result was a list of error messages.
        image_ids = arguments["images"]
        return {"images": image_ids, "identity": ""}, None if result is None else {"measured": len(image_ids)}
    if kind in ("audit", "curves", "separation") and isinstance(result, dict):
        # The migration copied this result to a record. No record has the id 0.
        return arguments, 0
    return _upgrade_recipe_at(arguments, "recipe"), result


def _upgrade_recipe_at(document: dict[str, Any], key: str) -> dict[str, Any]:
    return document | {key: upgrade_recipe(document[key])} if key in document else document


def _has_none_of(document: dict[str, Any], *keys: str) -> bool:
    return document.keys().isdisjoint(keys)
