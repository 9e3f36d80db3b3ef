from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from cellqc.cli import options
from cellqc.cli.output import print_json, print_note, show_progress_bar


def command(
    data: options.DataArgument,
    suite: Annotated[
        str, Option(help="The arrangements: joutsijoki, descriptors, kavitha, nanni, sigdel, piro, ...")
    ] = "joutsijoki",
    protocol: Annotated[
        Literal["folds", "loo", "paper"],
        Option(help="Repeated folds, nested leave-one-out, or the suite's paper's."),
    ] = "folds",
    labels: options.LabelsOption = None,
    groups: options.GroupsOption = "auto",
    folds: options.FoldsOption = 5,
    repeats: Annotated[
        int | None, Option(help="Divisions into folds. Default: 3, or fewer on large data.", min=1)
    ] = None,
    seed: options.SeedOption = 0,
    descriptor: Annotated[str | None, Option(help="Use this descriptor in place of the suite's.")] = None,
    select: Annotated[str | None, Option(help="Select features in each fold: scatter or fisher.")] = None,
    recipe: Annotated[str, Option(help="The recipe to set beside the suite, or none.")] = "default",
    versus_rest: Annotated[str | None, Option(help="Merge all the other classes.", metavar="CLASS")] = None,
    merge: Annotated[
        list[str] | None, Option(help="Merge classes. Can be repeated.", metavar="NEW=A,B")
    ] = None,
    feared: Annotated[
        tuple[str, str] | None, Option(help="The worst mistake. Default: bad good", metavar="CLASS GRADE")
    ] = None,
    refit_scaling: Annotated[
        bool, Option("--refit-scaling", help="Z-score in every inner fold, with no closed forms. Very slow.")
    ] = False,
    model: Annotated[
        list[Path] | None,
        Option(help="Compare saved models instead of a suite. Can be repeated.", exists=True, dir_okay=False),
    ] = None,
    find: options.FindOption = None,
    nucleus: options.NucleusOption = None,
    protein: options.ProteinOption = None,
    depth: options.DepthOption = "sharpest",
    bit_depth: options.BitDepthOption = None,
    out: Annotated[Path | None, Option(help="Write the table, as CSV or xlsx.", dir_okay=False)] = None,
    html: Annotated[Path | None, Option(help="Write a self-contained report.", dir_okay=False)] = None,
    json: options.JsonOption = False,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Compare many methods, or saved models, on the same held-out images."""
    from cellqc import api
    from cellqc.core.cluster import use_cluster
    from cellqc.reports.comparison import conclusions, table
    from cellqc.reports.outputs import check_outputs
    from cellqc.services.comparison.options import parse_merges

    check_outputs([data, labels, *(model or ())], table=out, report=html)
    with use_cluster(scheduler), show_progress_bar() as progress:
        comparison = api.compare(
            data,
            suite,
            models=model or (),
            labels=labels,
            groups=groups,
            find=find,
            loading=api.LoadSettings(depth, nucleus, protein, bit_depth),
            progress=progress,
            protocol=protocol,
            folds=folds,
            repeats=repeats,
            seed=seed,
            descriptor=descriptor,
            select=select,
            reference=None if recipe.lower() == "none" else recipe,
            versus_rest=versus_rest,
            merges=parse_merges(merge or ()),
            feared=list(feared) if feared else None,
            refit_scaling=refit_scaling,
        )
    api.export_comparison(comparison, out, html)
    print_note("\n".join(conclusions.describe_protocol(comparison.summary)))
    if json:
        print_json(
            comparison.summary | {"verdict": " ".join(conclusions.describe_conclusions(comparison.summary))}
        )
    else:
        print(
            "\n".join(
                [
                    *conclusions.describe_conclusions(comparison.summary),
                    "",
                    *table.format_text_table(comparison.summary),
                ]
            )
        )
