"""What the models of a study need, and whether the data and the workers can give it."""

import math
from collections.abc import Sequence

import numpy as np

from gpdask.data.hybrids import pool_of
from gpdask.data.identifiers import require_located
from gpdask.data.records import Records
from gpdask.engine.inputs import Inputs
from gpdask.engine.kernels import check_kernels, require_room
from gpdask.engine.reach import require_genotypes
from gpdask.engine.runners import Runner
from gpdask.engine.tiles import require_room_for_tiles
from gpdask.errors import InputError
from gpdask.models.contract import DOSAGES, Model
from gpdask.models.iterative import Tiled
from gpdask.models.kernels import GivenKernel, Kernel
from gpdask.models.marker_model import MARKERS, MarkerModel
from gpdask.models.regressor import Regressor
from gpdask.models.tuning import Tuned

_DECOMPOSITION_COPIES = 3
SHARE_OF_MEMORY_FOR_MARKERS = 0.5  # A Dask worker starts to spill at 0.6.


class Wanted:
    """The needs of some models, by kind."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.needs = list(dict.fromkeys(need for model in models for need in model.needs))
        self.kernels = [need for need in self.needs if isinstance(need, Kernel)]
        self.tiled = [need.kernel for need in self.needs if isinstance(need, Tiled)]
        self.from_markers = list(dict.fromkeys(f for k in self.kernels for f in k.factors))
        reads_markers = bool(self.tiled or {MARKERS, DOSAGES} & {*self.needs})
        self.pools = sorted({kernel.pool for kernel in self.from_markers} | {*[0] * reads_markers})


def _fitted_in_turn(models: Sequence[Model]) -> list[Model]:
    return [
        one
        for model in models
        for one in ([c.model for c in model.candidates] if isinstance(model, Tuned) else [model])
    ]


def dense_matrices(models: Sequence[Model], records: Records) -> tuple[int, int]:
    """How many matrices over the lines the tasks share, and how many each one holds besides."""
    most, environments = (
        max(len(m.needs) for m in _fitted_in_turn(models)),
        records.layout.environments,
    )
    if environments and any(model.needs_environments for model in models):
        shares = np.bincount(environments.of_record) / len(records.lines)
        most += 1 + math.ceil(2 * (shares.clip(max=1) ** 2).sum())
    return len(Wanted(models).needs), max(_DECOMPOSITION_COPIES, most + 1)


def check_needs(models: Sequence[Model], inputs: Inputs, runner: Runner) -> None:
    """Refuse what cannot be built, or cannot be held in memory."""
    genotypes, records, wanted = inputs.genotypes, inputs.records, Wanted(models)
    for number in wanted.pools:
        pool_of(genotypes, number)
    check_kernels([*wanted.from_markers, *wanted.tiled], genotypes)
    _check_environments(models, records)
    for kernel in wanted.kernels:
        if isinstance(kernel, GivenKernel):
            require_located(records.line_ids, kernel.lines, kernel.origin)
    if dense := [model for model in models if Wanted([model]).kernels]:
        lines = len(records.lines)
        require_room(runner, lines, lines**2, *dense_matrices(dense, records))
    if wanted.tiled:
        require_room_for_tiles(runner, wanted.tiled, records)
    if working := [m.working_bytes for m in _fitted_in_turn(models) if isinstance(m, MarkerModel)]:
        # Packed markers take half of the memory at most.
        runner.require_memory(
            0, max(working) * genotypes.n_markers / (1 - SHARE_OF_MEMORY_FOR_MARKERS), "A sampler"
        )
    for model in _fitted_in_turn(models):
        if isinstance(model, Regressor) or not type(model).__module__.startswith("gpdask."):
            runner.require_code(model)
    require_genotypes(runner, genotypes)


def _check_environments(models: Sequence[Model], records: Records) -> None:
    environments = records.layout.environments
    for model in models:
        if model.needs_environments and not (environments and len(environments.distinct) > 1):
            raise InputError(
                f"{model} needs a column of two or more environments. Name it with environment= "
                "(--environment)."
            )
