from typing import Annotated

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_json, print_note, show_progress_bar


def command(
    data: options.DataArgument,
    budgets: Annotated[str, Option(help="Numbers of labels, such as 45,75,150.")] = "",
    repeats: Annotated[
        int | None,
        Option(help="Seeds to average over. Default: 5 to 30, more for small sets.", min=1, max=1000),
    ] = None,
    labels: options.LabelsOption = None,
    recipe: options.RecipeOption = "default",
    groups: options.GroupsOption = "auto",
    seed: options.SeedOption = 0,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    json: options.JsonOption = False,
) -> None:
    """Replay labelling, and show accuracy against the number of labels."""
    from cellqc import api
    from cellqc.services.labeling.learning_curves import parse_budgets

    label_budgets, load_settings = (
        parse_budgets(budgets),
        api.LoadSettings(depth, nucleus, protein, bit_depth=bit_depth),
    )
    with show_progress_bar() as progress:
        result = api.curves(
            data,
            recipe,
            budgets=label_budgets,
            repeats=repeats,
            labels=labels,
            groups=groups,
            loading=load_settings,
            seed=seed,
            progress=progress,
        )
    print_note("\n".join([*result["notes"], result["grouping"]]))
    if json:
        print_json(result)
        return
    print(f"Accuracy (%) on a held-out third, as mean ± SD over {len(result['seeds'])} seeds")
    print(f"{'Labels':<22}" + "".join(f"{budget:>13}" for budget in result["curves"]["default"]))
    for name, curve in result["curves"].items():
        cells = (
            f"{100 * mean:.1f} ± {100 * result['spread'][name][budget]:.1f}" for budget, mean in curve.items()
        )
        print(f"{name:<22}" + "".join(f"{cell:>13}" for cell in cells))
    print("The model that Label would save (%)")
    for title, key in (("graded by itself", "graded_share"), ("of those, right", "graded_accuracy")):
        cells = ("-" if fraction is None else f"{100 * fraction:.1f}" for fraction in result[key].values())
        print(f"{title:<22}" + "".join(f"{cell:>13}" for cell in cells))
