from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cellqc.cli import options
from cellqc.cli.output import print_json, print_note


def command(
    results: Annotated[
        list[Path],
        Argument(
            help="What `cellqc compare --json` printed, a file per data set.", exists=True, dir_okay=False
        ),
    ],
    score: Annotated[str, Option(help="auc, accuracy or balanced_accuracy.")] = "auc",
    against: Annotated[
        str | None, Option(help="Test only this method against the others, not every pair.")
    ] = None,
    json: options.JsonOption = False,
) -> None:
    """Rank methods across data sets, by Wilcoxon tests with Holm's correction."""
    from dataclasses import asdict

    from cellqc import api
    from cellqc.evaluation.ranking import SIGNIFICANCE_LEVEL

    ranking = api.rank(results, score, against)
    if json:
        return print_json(asdict(ranking))
    width = max(len("Method"), *(len(method.name) for method in ranking.methods))
    print(f"{'Method':<{width}}  Mean rank  Mean {score}")
    for method in ranking.methods:
        print(f"{method.name:<{width}}  {method.mean_rank:9.2f}  {method.mean:.1%}")
    significant_tests = [test for test in ranking.tests if test.p_holm <= SIGNIFICANCE_LEVEL]
    print(
        f"\nDifferences that hold over the {ranking.data_sets} data sets: {len(significant_tests)} of {len(ranking.tests)} tested."
    )
    for test in significant_tests:
        print(
            f"{test.first} against {test.second}: won {test.wins}, lost {test.losses}, Holm's p = {test.p_holm:.3g}"
        )
    for sentence in ranking.notes:
        print_note(sentence)
    return None
