from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_note, show_progress_bar


def command(
    data: options.DataArgument,
    out: options.OutOption,
    labels: options.LabelsOption = None,
    recipe: options.RecipeOption = "default",
    groups: options.GroupsOption = "auto",
    folds: options.FoldsOption = 5,
    seed: options.SeedOption = 0,
    find: options.FindOption = None,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    accuracy: Annotated[float, Option(help="The accuracy that automatic grades aim at.")] = 0.95,
    class_error: Annotated[float, Option(help="The most of any class that may be graded as another.")] = 0.05,
    feared: Annotated[
        tuple[str, str] | None,
        Option(help="The worst mistake, as in: --feared bad good", metavar="CLASS GRADE"),
    ] = None,
    feared_error: Annotated[float, Option(help="The most of that class that may get that grade.")] = 0.05,
    allow_shortcuts: Annotated[
        bool,
        Option(
            "--allow-shortcuts", help="Grade alone even if size, brightness or marks explain the classes."
        ),
    ] = False,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Train a model from labelled images."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.reports.card import describe_model_card
    from cellqc.reports.outputs import check_outputs

    check_outputs([data, labels], model=out)
    load_settings = api.LoadSettings(depth, nucleus, protein, bit_depth=bit_depth)
    targets = api.Aims(accuracy, class_error, feared, feared_error)
    with use_cluster(scheduler), show_progress_bar() as progress:
        model = api.train(
            data,
            recipe,
            labels=labels,
            groups=groups,
            find=find,
            loading=load_settings,
            aims=targets,
            allow_shortcuts=allow_shortcuts,
            folds=folds,
            seed=seed,
            progress=progress,
        )
    api.save_model(model, out)
    print_note("\n".join([*describe_model_card(model), f"Saved {out}."]))
