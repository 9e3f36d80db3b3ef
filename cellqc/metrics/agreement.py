"""Inter-annotator agreement."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class AnnotatorAgreement:
    """`kappa` is Cohen's kappa. It is None if both authors used only one class, the same one."""

    first_author: str
    second_author: str
    shared_count: int
    agreed_count: int
    kappa: float | None


def compute_pairwise_agreements(
    labels_by_author: Mapping[str, Mapping[int, str]],
) -> list[AnnotatorAgreement]:
    """Compute the agreement of each pair of authors who labeled at least one sample in common."""
    import pandas as pd
    from sklearn.metrics import cohen_kappa_score

    table, agreements = pd.DataFrame(dict(labels_by_author)), []
    for first_author, second_author in combinations(sorted(labels_by_author), 2):
        if len(shared := table[[first_author, second_author]].dropna()):
            first_labels, second_labels = shared[first_author].tolist(), shared[second_author].tolist()
            kappa = (
                float(cohen_kappa_score(first_labels, second_labels))
                if len({*first_labels, *second_labels}) > 1
                else None
            )
            agreements.append(
                AnnotatorAgreement(
                    first_author,
                    second_author,
                    len(shared),
                    int((shared[first_author] == shared[second_author]).sum()),
                    kappa,
                )
            )
    return agreements
