"""BayesA with a fixed scale on wheat: accuracy against prior R², as in Schrauf et al. (2021)."""

import gpdask as gp
from benchmarks.harness import header, row, wheat

GRID = [0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.99]


def run(folder):
    study = gp.sensitivity_study(*wheat(), "bayesa(fix_scale=True)", {"r2": GRID}, replicates=1)
    header("R²", *map(str, GRID))
    row("Accuracy", *(f"{value:.3f}" for value in study.table["accuracy"]))
