"""Families and subpopulations, found from the relationships of their lines."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from gpdask.numerics.arrays import Floats, Indices

# In squared distances, half-sib families have about 0.33, and parts of one family under 0.2.
_LEAST_SILHOUETTE = 0.25
_LEAST_MEAN_SIZE = 4
_CUTS = 40


def find_families(kernel: Floats) -> Indices:
    """Each line's group in the finest cut of Ward's tree whose groups stand apart, if one does."""
    distances = np.maximum(kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel, 0)
    tree = linkage(np.sqrt(squareform(distances, checks=False)), "ward")
    counts = np.geomspace(2, max(len(kernel) // _LEAST_MEAN_SIZE, 2), _CUTS).round()
    for count in np.unique(counts)[::-1]:
        groups = np.asarray(fcluster(tree, count, "maxclust") - 1, np.intp)
        if groups.any() and _silhouette(distances, groups) >= _LEAST_SILHOUETTE:
            return groups
    return np.zeros(len(kernel), np.intp)


def memberships(groups: Indices) -> Floats:
    """Groups x lines, as ones and zeros."""
    return np.asarray(np.unique(groups)[:, None] == groups, float)


def _silhouette(distances: Floats, groups: Indices) -> float:
    """How much nearer lines are to their own group than to the next. A lone line counts as 0."""
    members, own = memberships(groups), (groups, np.arange(len(groups)))
    sizes, sums = members.sum(axis=1), members @ distances
    within, means = sums[own] / np.maximum(sizes[groups] - 1, 1), sums / sizes[:, None]
    means[own] = np.inf
    nearest = means.min(axis=0)
    widths = (nearest - within) / np.maximum(np.maximum(nearest, within), np.finfo(float).tiny)
    return float((widths * (sizes[groups] > 1)).mean())
