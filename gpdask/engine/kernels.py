"""Whole kernels, from the pass over the markers or from its checkpoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpdask.data.genotypes import Genotypes
from gpdask.data.markers import MarkerSet
from gpdask.data.relationships import Relationships, Uses
from gpdask.engine.graph import Node, task
from gpdask.engine.marker_pass import relationships_of
from gpdask.engine.runners import Runner, Stage
from gpdask.engine.sides import Side
from gpdask.errors import InputError
from gpdask.io.checkpoints import Checkpoints
from gpdask.models.kernels import MarkerKernel, uses_of
from gpdask.numerics.arrays import Floats

MOST_LINES = 30_000  # LAPACK counts the work space of a larger eigenproblem past 32 bits.
_MATRICES = {"additive": Uses.ADDITIVE, "matching": Uses.MATCHING, "dominance": Uses.DOMINANCE}


def check_kernels(kernels: Sequence[MarkerKernel], genotypes: Genotypes) -> None:
    if Uses.MATCHING in uses_of(kernels) and not genotypes.has_hard_calls:
        raise InputError(
            f"{genotypes.name} holds fractional dosages, but categorical kernels compare genotype "
            "classes. Use hard calls, with missing ones left missing, or another model."
        )


def require_room(runner: Runner, lines: int, entries: int, shared: int, per_task: int) -> None:
    """Refuse a job with too many lines, or with more matrices of `entries` than memory holds."""
    if lines > MOST_LINES:
        raise InputError(f"Kernels can span {MOST_LINES:,} lines at most, not {lines:,}.")
    runner.require_memory(
        8 * entries * shared, 8 * entries * per_task, f"A job with {lines:,} lines"
    )


def build_kernels(
    kernels: Sequence[MarkerKernel],
    markers: MarkerSet,
    training: Side,
    new: Side | None,
    runner: Runner,
    checkpoints: Checkpoints | None = None,
) -> tuple[list[Node[Floats]], Node[float]]:
    """Each kernel among the training lines or of new ones against them, and the median distance."""
    uses = uses_of(kernels)
    relationships, steps = relationships_of(new, training, markers, uses)
    stage = "Reading markers"
    if checkpoints:
        names = tuple(name for name, kind in _MATRICES.items() if kind in uses)
        if not all(whole_checkpoints(checkpoints, names, runner)):
            saving = task("save", _save_matrices, checkpoints, names, relationships)
            runner.compute(Stage(stage, steps), [saving])
        # Loaded, so that a lost worker's kernels come back without another pass.
        relationships = task("load", _load_matrices, checkpoints, names)
        stage, steps = "Making kernels", []
    median = task("median-distance", float, "nan")
    if Uses.DISTANCES in uses:
        among_training = relationships
        if new is not None:
            among_training, more_steps = relationships_of(None, training, markers, Uses.DISTANCES)
            steps += more_steps
        median = task("median-distance", Relationships.median_distance, among_training)
    nodes = [task("kernel", kernel.evaluate, relationships, median) for kernel in kernels]
    *kept, kept_median = runner.keep(Stage(stage, steps), list[Node[Any]]([*nodes, median]))
    return kept, kept_median


def whole_checkpoints(checkpoints: Checkpoints, names: Sequence[str], runner: Runner) -> list[bool]:
    """Whether each is stored, and undamaged."""
    present = checkpoints.present({*names})
    checks = [task("verify", _is_whole, checkpoints, name) for name in present]
    found = runner.compute(Stage("Checking stored kernels"), checks) if checks else []
    whole = dict(zip(present, found, strict=True))
    return [whole.get(name, False) for name in names]


def _is_whole(checkpoints: Checkpoints, name: str) -> bool:
    return checkpoints.load(name, writable=False) is not None


def _save_matrices(checkpoints: Checkpoints, names: Sequence[str], found: Relationships) -> None:
    """Kernels follow from these, so a model that is added later seldom needs another pass."""
    for name in (name for name in names if not _is_whole(checkpoints, name)):
        checkpoints.save(name, getattr(found, name))


def _load_matrices(checkpoints: Checkpoints, names: Sequence[str]) -> Relationships:
    found = {name: checkpoints.require(name) for name in names}
    norms = found["additive"].diagonal()
    return Relationships(
        found["additive"], norms, norms, found.get("matching"), found.get("dominance"), np.empty(0)
    )
