"""Compose a recipe from a selection of registered parts."""

from dataclasses import dataclass

from cellqc import registry
from cellqc.core.errors import InvalidParameterError
from cellqc.registry import Part, Recipe

COMPOSED_RECIPE_NAME = "composed"
NO_PREPROCESSING = "o"


@dataclass(frozen=True)
class RecipeComposition:
    """Applies each descriptor, if it supports them, with each preprocessing and with each region method."""

    descriptors: tuple[str, ...] = ("riclbp", "ltp")
    preprocessings: tuple[str, ...] = (NO_PREPROCESSING,)
    region_methods: tuple[str, ...] = ()
    classifier: str = "sum-rule"

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> "RecipeComposition":
        """Return the selections that produced a composed `recipe`, or the defaults for any other recipe."""
        if recipe.name != COMPOSED_RECIPE_NAME:
            return cls()
        # Descriptors that support masks record all selections; the others record only the preprocessings.
        entries = [(registry.get_descriptor(part.name), part.settings) for part in recipe.descriptors]
        part_settings = [settings for entry, settings in entries if entry.supports_masks] or [
            settings for entry, settings in entries if entry.supports_derived_images
        ]
        preprocessings = [
            settings.get("images", NO_PREPROCESSING) for settings in part_settings if "masks" not in settings
        ]
        return cls(
            tuple(dict.fromkeys(part.name for part in recipe.descriptors)),
            tuple(dict.fromkeys(preprocessings)) if part_settings else (NO_PREPROCESSING,),
            tuple(dict.fromkeys(settings["masks"] for settings in part_settings if "masks" in settings)),
            recipe.learner.name,
        )

    def to_recipe(self) -> Recipe:
        if not self.descriptors:
            raise InvalidParameterError("Choose at least one descriptor.")
        parts = tuple(part for name in self.descriptors for part in self._build_parts(name))
        return Recipe(
            COMPOSED_RECIPE_NAME, f"Composed of {', '.join(self.descriptors)}", parts, Part(self.classifier)
        )

    def _build_parts(self, descriptor: str) -> list[Part]:
        entry = registry.get_descriptor(descriptor)
        if not entry.supports_derived_images:
            return [Part(descriptor)]
        parts = [
            Part(descriptor, {} if preprocessing == NO_PREPROCESSING else {"images": preprocessing})
            for preprocessing in self.preprocessings
        ]
        parts += [
            Part(descriptor, {"masks": region_method})
            for region_method in self.region_methods
            if entry.supports_masks
        ]
        return parts or [Part(descriptor)]
