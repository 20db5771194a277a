"""A comparison of 30 models on 50 traits, from a table of 5 x 10 fold scores."""

import numpy as np
import pandas as pd

import gpdask as gp
from benchmarks.harness import header, measure, row

SHAPE = {"model": 30, "replicate": 5, "fold": 10, "trait": 50}


def ours(table, method):
    gp.compare(table, margin=0.02, method=method)


def run(folder):
    random = np.random.default_rng(0)
    # Models differ about as much as the margin, which gives the most letters to work out.
    means, noise = random.uniform([0.5, 0.002], [0.54, 0.012], (30, 1, 1, 50, 2)).transpose(
        4, 0, 1, 2, 3
    )
    scores = (
        means + random.normal(0, 0.1, (5, 10, 50)) + noise * random.normal(size=[*SHAPE.values()])
    )
    index = pd.MultiIndex.from_product(map(range, SHAPE.values()), names=SHAPE)
    table = pd.DataFrame({"accuracy": scores.ravel()}, index).reset_index()
    header("Method", "Time")
    for method in ("corrected", "tukey"):
        row(method, f"{measure(ours, table, method).seconds:.2f} s")
