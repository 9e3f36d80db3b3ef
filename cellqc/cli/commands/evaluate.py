from cellqc.cli import options
from cellqc.cli.output import print_json, print_note, show_progress_bar


def command(
    data: options.DataArgument,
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
    json: options.JsonOption = False,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Score a recipe by cross-validation."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.reports.card import format_with_interval

    load_settings = api.LoadSettings(depth, nucleus, protein, bit_depth)
    with use_cluster(scheduler), show_progress_bar() as progress:
        scores = api.evaluate(
            data,
            recipe,
            labels=labels,
            groups=groups,
            find=find,
            loading=load_settings,
            folds=folds,
            seed=seed,
            progress=progress,
        )
    print_note("\n".join([*scores["notes"], scores["grouping"]]))
    if json:
        print_json(scores)
        return
    print(f"Accuracy {format_with_interval(scores['accuracy'], scores['accuracy_interval'])}")
    if scores["specimens"] < scores["samples"]:
        accuracy = format_with_interval(scores["specimen_accuracy"], scores["specimen_accuracy_interval"])
        print(f"Accuracy by specimen, of which there are {scores['specimens']:,}: {accuracy}")
    print(f"Always guessing the commonest class {scores['baseline']:.1%}")
    print(f"Balanced accuracy {scores['balanced_accuracy']:.1%}, AUC {scores['auc']:.3f}")
    for name, rate in scores["tpr"].items():
        print(f"  {name}: {format_with_interval(rate, scores['tpr_intervals'][name])}")
