"""Project templates: the initial classes, segmenter, recipe and critical error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cellqc.core.errors import InvalidParameterError
from cellqc.services.writes import write_service
from cellqc.storage.project import Project
from cellqc.storage.workspace import Workspace


@dataclass(frozen=True)
class DemoConfig:
    """The configuration of a template's synthetic demo project. Its recipe needs no download."""

    # A "module:function" that takes a class name, a seed and `is_labeled`, and returns the pixels of each
    # channel.
    generator_path: str
    classes: tuple[str, ...]
    recipe: str
    labeled_per_class: int
    well_count: int = 24
    # The stains' names in the file names: the nucleus, then the protein.
    stains: tuple[str, str] | None = None
    # A pretrained model in `models/`, which is used instead of training one.
    model_file_name: str = ""
    # Whether the demo also has a pixel classifier and a week of cultures.
    has_cultures: bool = False


@dataclass(frozen=True)
class ProjectTemplate:
    name: str
    title: str
    summary: str
    demo: DemoConfig
    classes: tuple[str, ...] = ()
    # If None, whole images are graded.
    segmenter_name: str | None = None
    recipe: str = "default"
    # A true class, and the class that must not be predicted for it.
    critical_error: tuple[str, str] | None = None
    # Maps alternative names of imported labels to the classes that they are merged into.
    class_aliases: Mapping[str, str] = field(default_factory=dict)
    # In a screen no class is bad, so wells show their grades rather than pass or fail.
    is_screen: bool = False
    # Whether its images are of growing cultures, which have a confluence and are passaged.
    has_cultures: bool = True
    # Whether its classes can be colony grades, which the starter model suggests.
    accepts_starter_model: bool = False


_GENERATOR_MODULE = "cellqc.demo.synthetic.demos"
_COLONY_CLASSES = ("good", "semigood", "bad")
_RPE_CLASSES = ("fusiform", "epithelioid", "cobblestone", "mixed")
_LOCALIZATION_CLASSES = ("membrane", "endoplasmic reticulum", "diffuse")
_CRYSTALLIZATION_CLASSES = ("non-crystals", "likely leads", "crystals")
_COLONY_DEMO = DemoConfig(
    f"{_GENERATOR_MODULE}:generate_colony_channels",
    _COLONY_CLASSES,
    "texture",
    30,
    model_file_name="synthetic-colonies.cellqc",
    has_cultures=True,
)
_DROP_DEMO = DemoConfig(f"{_GENERATOR_MODULE}:generate_drop_channels", _CRYSTALLIZATION_CLASSES, "sigdel", 50)
# Each lab can edit these descriptions.
_DEFAULT_CLASS_DESCRIPTIONS = {
    "good": "Small, tightly packed cells, with a smooth, clear edge.",
    "semigood": "Mostly like good, but with some looser or flatter cells, or a ragged edge.",
    "bad": "Much of it has differentiated: large, flat or scattered cells, and no clear edge.",
    "fusiform": "Long, spindle-shaped cells. This is the least mature stage.",
    "epithelioid": "Rounder cells that touch, but are not yet tightly packed.",
    "cobblestone": "Small, tightly packed cells with five or six sides. This is the mature stage.",
    "mixed": "More than one of the stages in one part of the field.",
}

TEMPLATES = (
    ProjectTemplate(
        "colonies",
        "Colony quality",
        "Stem-cell colonies in phase contrast or bright field.",
        _COLONY_DEMO,
        _COLONY_CLASSES,
        critical_error=("bad", "good"),
        accepts_starter_model=True,
    ),
    ProjectTemplate(
        "rpe",
        "RPE maturation",
        "Sheets of retinal pigment epithelium. A large field is graded part by part.",
        DemoConfig(
            f"{_GENERATOR_MODULE}:generate_epithelium_channels",
            _RPE_CLASSES,
            "texture-subwindows",
            20,
            well_count=12,
        ),
        _RPE_CLASSES,
        segmenter_name="subwindows",
        critical_error=("fusiform", "cobblestone"),
    ),
    ProjectTemplate(
        "localisation",
        "Protein localisation",
        "Where a protein lies in each cell, from a nuclear stain and a protein stain.",
        DemoConfig(
            f"{_GENERATOR_MODULE}:generate_stained_cell_channels",
            _LOCALIZATION_CLASSES,
            "localisation",
            6,
            well_count=12,
            stains=("DAPI", "GFP"),
        ),
        _LOCALIZATION_CLASSES,
        segmenter_name="cells",
        critical_error=("endoplasmic reticulum", "membrane"),
        is_screen=True,
        has_cultures=False,
    ),
    ProjectTemplate(
        "crystallisation",
        "Crystallisation",
        "Protein crystallisation drops, one to an image.",
        _DROP_DEMO,
        _CRYSTALLIZATION_CLASSES,
        recipe="crystallisation",
        critical_error=("crystals", "non-crystals"),
        is_screen=True,
        has_cultures=False,
    ),
    ProjectTemplate(
        "crystallisation-two-class",
        "Crystallisation, two classes",
        "The same drops, with likely leads and crystals as one class.",
        _DROP_DEMO,
        ("non-crystals", "crystals or leads"),
        recipe="crystallisation",
        critical_error=("crystals or leads", "non-crystals"),
        is_screen=True,
        has_cultures=False,
        class_aliases={"likely leads": "crystals or leads", "crystals": "crystals or leads"},
    ),
    ProjectTemplate(
        "own",
        "Your lab's own",
        "Any microscope images, with classes that you name.",
        _COLONY_DEMO,
        accepts_starter_model=True,
    ),
)


def get_template(name: str) -> ProjectTemplate:
    for template in TEMPLATES:
        if template.name == name.lower():
            return template
    template_names = ", ".join(template.name for template in TEMPLATES)
    raise InvalidParameterError(f"There is no template called {name!r}. Choose from: {template_names}.")


def is_culture_project(project: Project) -> bool:
    return get_template(project.settings.template or "own").has_cultures


@write_service
def create_project_from_template(
    template: ProjectTemplate, author: str, name: str = "", **settings: Any
) -> Project:
    """Create an empty project from `template`. `settings` override the template's settings."""
    template_settings: dict[str, Any] = {
        "recipe": template.recipe,
        "object_segmenter": template.segmenter_name,
    }
    if template.is_screen:
        template_settings["bad_class_ids"] = []
    project = Workspace().create_project(
        name.strip() or template.title,
        template.classes,
        template=template.name,
        **template_settings | settings,
    )
    with project.database.transaction():
        for class_name in set(template.classes) & _DEFAULT_CLASS_DESCRIPTIONS.keys():
            project.classes.set_description(class_name, _DEFAULT_CLASS_DESCRIPTIONS[class_name])
        for alias, target_class in template.class_aliases.items():
            project.classes.add(alias)
            project.classes.merge(alias, target_class)
        if template.critical_error:
            project.update_settings(
                critical_class_ids=[project.classes.get_id(name) for name in template.critical_error]
            )
    return project


def replace_template_classes(template: ProjectTemplate, classes: Sequence[str]) -> ProjectTemplate:
    """Return `template` with `classes`, dropping any critical error or alias that refers to a removed
    class.
    """
    class_names = tuple(name for name in classes if name.strip())
    normalized_names = {name.strip().casefold() for name in class_names}
    return replace(
        template,
        classes=class_names,
        critical_error=template.critical_error
        if set(template.critical_error or ()) <= set(class_names)
        else None,
        class_aliases={
            alias: target_class
            for alias, target_class in template.class_aliases.items()
            if target_class in class_names and alias not in normalized_names
        },
    )
