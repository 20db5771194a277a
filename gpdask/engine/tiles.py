"""The graph that stores the kernels of many lines, tile by tile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpdask.data.markers import MarkerSet
from gpdask.data.records import Records
from gpdask.data.relationships import Relationships, Uses, relationships_from
from gpdask.data.seeds import seed_from
from gpdask.engine.fingerprints import fingerprint
from gpdask.engine.graph import Node, data, inline, task
from gpdask.engine.kernels import whole_checkpoints
from gpdask.engine.marker_pass import Pass, relationships_of
from gpdask.engine.runners import Runner, Stage
from gpdask.engine.sides import Side
from gpdask.io.checkpoints import Checkpoints
from gpdask.models.iterative import TiledKernel, solver_memory
from gpdask.models.kernels import MarkerKernel, uses_of

_LINES_FOR_MEDIAN = 2048
_TILE_ENTRIES = 4096**2
_COPIES_OF_SUMS = 4
_SHARE_FOR_SOLVING = 0.6


def require_room_for_tiles(
    runner: Runner, kernels: Sequence[MarkerKernel], records: Records
) -> None:
    lines, sums = len(records.lines), len(uses_of(kernels) & ~Uses.DISTANCES)
    building = 8 * min(lines**2, _TILE_ENTRIES) * (_COPIES_OF_SUMS * sums + 1)
    solving = solver_memory(lines, len(records.traits)) / _SHARE_FOR_SOLVING
    runner.require_memory(0, max(building, solving), f"Solving for {lines:,} lines iteratively")


def solving_memory(runner: Runner) -> float:
    return _SHARE_FOR_SOLVING * runner.task_memory


def build_tiles(
    kernels: Sequence[MarkerKernel],
    markers: MarkerSet,
    side: Side,
    runner: Runner,
    checkpoints: Checkpoints,
) -> tuple[list[Node[TiledKernel]], Node[float]]:
    """Store each tile that is not stored yet. Also gives the median distance."""
    strips, median = side.strips(), np.nan
    if Uses.DISTANCES in uses_of(kernels):
        median = checkpoints.remembered("median", lambda: _median_distance(markers, side, runner))
    homes = {kernel: checkpoints / f"tiles-{fingerprint(kernel, strips)}" for kernel in kernels}
    places = [(i, j) for i in range(len(strips)) for j in range(i + 1)]
    names = [TiledKernel.name(*place) for place in places]
    whole = {kernel: whole_checkpoints(home, names, runner) for kernel, home in homes.items()}

    sums, nodes = Pass(side, side, markers, uses_of(kernels), len(places)), []
    for number, (i, j) in enumerate(places):
        if lacking := tuple((k, home) for k, home in homes.items() if not whole[k][number]):
            tile = sums.tile(i, j, sum_lines=(True, i != j))
            centred = inline(relationships_from, tile, sums.means, markers.ploidy, i == j, False)
            nodes.append(task("save", _save_tile, centred, median, lacking, names[number]))
    if nodes:
        runner.compute(Stage("Storing kernel tiles"), nodes)
    size = tuple(strips), len(side.lines), solving_memory(runner)
    handles = [data("tiles", TiledKernel(home, *size)) for home in homes.values()]
    return handles, data("median-distance", median)


def _median_distance(markers: MarkerSet, side: Side, runner: Runner) -> float:
    """Among a sample of the lines, whose two million pairs pin it down."""
    order = np.argsort(np.array([*map(seed_from, range(len(side.lines)))], np.uint64))
    sample = replace(side, lines=side.lines[np.sort(order[:_LINES_FOR_MEDIAN])])
    among, steps = relationships_of(None, sample, markers, Uses.DISTANCES)
    median = task("median-distance", Relationships.median_distance, among)
    return runner.compute(Stage("Measuring distances", steps), [median])[0]


def _save_tile(
    relationships: Relationships,
    median: float,
    homes: Sequence[tuple[MarkerKernel, Checkpoints]],
    name: str,
) -> None:
    for kernel, home in homes:
        home.save(name, kernel.evaluate(relationships, median).astype(np.float32))
