"""Dense formulas, straight from their definitions, to check the fast code against."""

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.spatial.distance import cdist, pdist

import gpdask as gp
from gpdask.data.source import GenotypeSource, MarkerBlock

KERNELS = ["additive", "epistatic", "gaussian(theta=0.7)", "matching", "categorical"]


def random_markers(seed, lines, markers, ploidy=2, missing=0.0, heterozygous=1.0):
    """`heterozygous` is the share of a diploid's heterozygous calls that are left so."""
    random = np.random.default_rng(seed)
    calls = random.binomial(ploidy, random.uniform(0.1, 0.9, markers), (lines, markers)).astype(
        float
    )
    calls[(calls == 1) & (random.random(calls.shape) >= heterozygous)] = 2
    calls[random.random(calls.shape) < missing] = np.nan
    calls[:2, 0] = 0, ploidy
    return pd.DataFrame(calls, [f"L{i}" for i in range(lines)], [f"M{j}" for j in range(markers)])


def with_alleles(markers, alleles, positions=None, contig="1", chunks=None):
    """A store of these hard calls, with a map and (other, counted) alleles."""
    count = markers.shape[1]
    block = MarkerBlock(
        calls=np.ascontiguousarray(markers.fillna(-1).to_numpy(np.int8).T),
        ids=markers.columns.to_numpy(object),
        contigs=np.full(count, contig, object),
        positions=np.arange(count) + 1 if positions is None else positions,
        alleles=np.array(alleles, object),
    )
    return gp.import_genotypes(
        GenotypeSource(markers.index.to_numpy(object), [block]), chunks=chunks
    )


def kernels(training, new=None, ploidy=2):
    """All of KERNELS, for the new lines (or else the training lines) against the training lines."""
    rows = (training if new is None else new[training.columns]).to_numpy(float)
    columns = training.to_numpy(float)
    varies = np.fmax.reduce(columns) > np.fmin.reduce(columns)
    sides = rows[:, varies], columns[:, varies]
    means = np.nanmean(sides[1], axis=0)
    rows, columns = (np.nan_to_num(side - means) for side in sides)
    frequencies = means / ploidy
    additive = rows @ columns.T / (ploidy * (frequencies * (1 - frequencies)).sum())

    pairs = pdist(columns, "sqeuclidean")
    median = np.median(pairs if (pairs > 0).mean() > 0.5 else pairs[pairs > 0])
    gaussian = np.exp(-0.7 * cdist(rows, columns, "sqeuclidean") / median)

    matching = 0
    for dosage in range(ploidy + 1):
        frequency = (sides[1] == dosage).sum(axis=0) / np.isfinite(sides[1]).sum(axis=0)
        a, b = (np.where(np.isnan(side), frequency, side == dosage) for side in sides)
        matching = matching + a @ b.T / varies.sum()
    return np.array([additive, additive**2, gaussian, matching, (matching**2 + matching) / 2])


def restricted_fit(kernels, variances, y, design=None):
    """The restricted log-likelihood, the fixed effects and P y. The residual variance is last."""
    design = np.ones((len(y), 1)) if design is None else design
    covariance = sum(v * k for v, k in zip(variances, [*kernels, np.eye(len(y))], strict=True))
    inverse = np.linalg.inv(covariance)
    information = design.T @ inverse @ design
    effects = np.linalg.solve(information, design.T @ inverse @ y)
    projected = inverse @ (y - design @ effects)
    determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return -(determinants + y @ projected) / 2, effects, projected


def best_variances(kernels, y, design=None):
    """REML by a general-purpose optimiser, from several starts."""
    count = len(kernels) + 1
    sizes = np.array([*(k.diagonal().mean() - k.mean() for k in kernels), 1]) / y.var()
    searches = [
        optimize.minimize(
            lambda shares: -restricted_fit(kernels, shares / sizes, y, design)[0],
            start,
            bounds=[*[(0, None)] * len(kernels), (1e-5, None)],
            method="L-BFGS-B",
            jac="3-point",
            options={"ftol": 1e-14, "gtol": 1e-8},
        )
        for start in [np.full(count, 1 / count), *(np.eye(count) + 0.02)]
    ]
    return min(searches, key=lambda search: search.fun).x / sizes
