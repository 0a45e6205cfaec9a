"""Picks the region of a grid whose gains add up to the most."""

import numpy as np
import scipy

from sealmark.core.arrays import Floats, Mask

_FIXED_POINT = 100  # maximum_flow takes integers


def best_rectangle(gains: Floats) -> Mask:
    """Exact, by running sums over every band of rows. Empty if no gain is positive."""
    sums = np.pad(gains.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    tops, bottoms = np.triu_indices(len(sums), 1)
    bands = sums[bottoms] - sums[tops]
    totals = bands - np.minimum.accumulate(bands, axis=1)
    band, right = np.unravel_index(totals.argmax(), totals.shape)
    mask = np.zeros(gains.shape, bool)
    mask[tops[band] : bottoms[band], bands[band, : right + 1].argmin() : right] = True
    return mask


def best_shape(gains: Floats, edge_cost: float) -> Mask:
    """Of any shape, in any number of parts, paying for each cell edge of outline: a minimum cut."""
    cells = np.arange(gains.size).reshape(gains.shape)
    source, sink = gains.size, gains.size + 1
    one = np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()])
    other = np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()])
    starts = np.concatenate([one, other, np.full(gains.size, source), cells.ravel()])
    ends = np.concatenate([other, one, cells.ravel(), np.full(gains.size, sink)])
    costs = [np.full(2 * len(one), edge_cost), gains.ravel().clip(0), (-gains.ravel()).clip(0)]
    capacities = (np.concatenate(costs) * _FIXED_POINT).round().astype(np.int32)
    graph = scipy.sparse.csr_array((capacities, (starts, ends)), shape=(sink + 1, sink + 1))
    residual = (graph - scipy.sparse.csgraph.maximum_flow(graph, source, sink).flow) > 0
    return np.isin(
        cells, scipy.sparse.csgraph.breadth_first_order(residual, source, return_predecessors=False)
    )


def outline(mask: Mask) -> int:
    return int((mask[1:] != mask[:-1]).sum() + (mask[:, 1:] != mask[:, :-1]).sum())
