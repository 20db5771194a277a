"""Letters and consensus ranks, from decisions about pairs. Models come best first."""

from itertools import islice
from string import ascii_letters

import networkx as nx
import numpy as np

from gpdask.numerics.arrays import Indices, Mask


def letters(joined: Mask) -> list[str]:
    """Each model's letters. Two models share one exactly if they are joined."""
    graph = nx.from_numpy_array(joined & ~np.eye(len(joined), dtype=bool), edge_attr=None)
    cliques = list(islice(nx.find_cliques(graph), len(ascii_letters) + 1))
    if len(cliques) > len(ascii_letters):  # There can be exponentially many.
        cliques = _covering_cliques(joined)
    of_model = [""] * len(joined)
    for number, clique in enumerate(sorted(map(sorted, cliques))):
        round_, letter = divmod(number, len(ascii_letters))
        for model in clique:
            of_model[model] += ascii_letters[letter] + (str(round_ + 1) if round_ else "")
    return of_model


def _covering_cliques(joined: Mask) -> list[list[int]]:
    """Enough of the maximal cliques to hold every model and every joined pair."""
    joined = joined | np.eye(len(joined), dtype=bool)
    uncovered, cliques = joined.copy(), []
    while uncovered.any():
        members = np.zeros(len(joined), bool)
        members[np.argwhere(uncovered)[0]] = True
        while (candidates := joined[members].all(axis=0) & ~members).any():
            members[np.argmax(np.where(candidates, uncovered[members].sum(axis=0), -1))] = True
        uncovered[np.ix_(members, members)] = False
        cliques.append(np.flatnonzero(members).tolist())
    return cliques


def consensus_ranks(beats: Mask) -> Indices:
    """Blocks from 1, cut wherever every model before the cut is above every model after it."""
    above = beats & ~beats.T
    cuts = [above[:position, position:].all() for position in range(len(beats))]
    return np.cumsum(cuts)


def are_cliques(ranks: Indices, equivalent: Mask) -> Mask:
    """For each model, whether all the models of its rank are equivalent to each other."""
    same_rank = ranks[:, None] == ranks
    at_odds = (same_rank & ~equivalent & ~np.eye(len(ranks), dtype=bool)).any(axis=1)
    return ~np.isin(ranks, ranks[at_odds])
