"""Which models behave alike from fold to fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from gpdask.analysis.pairing import scores_by_trait
from gpdask.analysis.scales import Scale
from gpdask.analysis.sources import ResultsLike, as_results
from gpdask.errors import InputError, listing, unknown, whole_number
from gpdask.numerics.arrays import Floats


@dataclass(frozen=True)
class Clustering:
    means: "pd.Series[float]"
    """Each model's mean accuracy, in the order that `linkage` refers to."""
    linkage: Floats
    """In SciPy's form, as `scipy.cluster.hierarchy.dendrogram` takes it."""

    def groups(self, count: int) -> "pd.Series[int]":
        """Each model's group when the tree is cut into this many. Group 1 is the most accurate."""
        if whole_number("groups", count, least=1) > len(self.means):
            raise InputError(f"{len(self.means)} models cannot form {count} groups.")
        members = self._members_after(len(self.means) - count)
        best_first = sorted(members.values(), key=lambda group: -self.means.reindex(group).mean())
        numbers = {model: i + 1 for i, group in enumerate(best_first) for model in group}
        return pd.Series(numbers, name="group").reindex(self.means.index)

    @property
    def merges(self) -> pd.DataFrame:
        """The steps of the tree: which two sets of models join, and at what distance."""
        steps = [
            (distance, *(self._members_after(step)[int(side)] for side in (first, second)))
            for step, (first, second, distance, _) in enumerate(self.linkage)
        ]
        return pd.DataFrame(steps, columns=["distance", "first", "second"])

    def _members_after(self, steps: int) -> dict[int, list[str]]:
        members = {i: [model] for i, model in enumerate(self.means.index)}
        for step, (first, second, *_) in enumerate(self.linkage[:steps]):
            members[len(self.means) + step] = members.pop(int(first)) + members.pop(int(second))
        return members


def cluster_models(results: ResultsLike, trait: str | None = None) -> Clustering:
    """Complete linkage on the Euclidean distances between models' fold accuracies.

    Args:
        results: As for `compare`.
        trait: By default, the folds of all traits are laid end to end.
    """
    results = as_results(results)
    if trait is not None:
        if trait not in results["trait"].values:
            raise unknown("trait", trait, results["trait"].values)
        results = results.sel(trait=[trait])
    by_trait = scores_by_trait(results, Scale())
    if failed := {model: None for paired in by_trait for model in paired.left_out}:
        raise InputError(
            f"{listing(failed)} failed in some folds. Leave it out, or choose a trait."
        )
    scores = np.hstack([paired.scores.values for paired in by_trait])
    if min(scores.shape) < 2:
        raise InputError("Clustering needs two or more models, scored in two or more folds.")
    means = pd.Series(scores.mean(axis=1), pd.Index(by_trait[0].models, name="model"), name="mean")
    return Clustering(means, hierarchy.linkage(scores, method="complete"))
