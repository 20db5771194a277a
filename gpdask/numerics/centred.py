"""Packed markers, centred on the training lines. All is in units of codes."""

import numpy as np

from gpdask.numerics.arrays import Floats32
from gpdask.numerics.jit import compiled, inlined
from gpdask.numerics.packed import BLOCK, Words, add_block, block_products, code_scales

WORK_SIZE = 2 * BLOCK


@inlined
def centred_products(
    words: Words, block: int, scales: Floats32, means: Floats32, vector: Floats32, out: Floats32
) -> None:
    """out[k] = Σ vector * (code - mean), for a block whose means are given."""
    for k in range(WORK_SIZE):
        out[k] = 0
    block_products(words, block, vector, out)
    total = np.float32(0)
    for k in range(BLOCK):
        total += out[BLOCK + k]
    for k in range(BLOCK):
        out[k] = (out[k] - total) * scales[k] - total * means[k]


@inlined
def add_centred(
    words: Words,
    block: int,
    scales: Floats32,
    means: Floats32,
    weights: Floats32,
    mask: Floats32,
    vector: Floats32,
) -> None:
    """vector += mask * Σ weights[k] * (code - mean). Overwrites the weights."""
    constant = np.float32(0)
    for k in range(BLOCK):
        constant -= weights[k] * (scales[k] + means[k])
        weights[k] *= scales[k]
    weights[BLOCK] = constant
    add_block(words, block, weights, mask, vector)


@compiled
def describe_blocks(words: Words, mask: Floats32, means: Floats32, cross: Floats32) -> None:
    """Each marker's mean and its centred products within its block, weighted by `mask`."""
    scales, work, column = code_scales(words), np.zeros(WORK_SIZE, np.float32), np.empty_like(mask)
    count = mask.sum()
    for block in range(len(words)):
        centres = means[block * BLOCK :]
        centres[:BLOCK].fill(0)
        centred_products(words, block, scales, centres, mask, work)
        for k in range(BLOCK):
            centres[k] = work[k] / count
        for k in range(BLOCK):
            work.fill(0)
            column.fill(0)
            work[k] = 1
            add_centred(words, block, scales, centres, work, mask, column)
            centred_products(words, block, scales, centres, column, work)
            for other in range(BLOCK):
                cross[block * BLOCK + k, other] = work[other]
            cross[block * BLOCK + k, k] = max(work[k], 0)


@compiled
def add_values(
    words: Words, means: Floats32, effects: Floats32, mask: Floats32, vector: Floats32
) -> None:
    """vector += mask * (centred markers @ effects)"""
    scales, work = code_scales(words), np.empty(WORK_SIZE, np.float32)
    for block in range(len(words)):
        for k in range(BLOCK):
            work[k] = effects[block * BLOCK + k]
        add_centred(words, block, scales, means[block * BLOCK :], work, mask, vector)
