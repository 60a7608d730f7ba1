"""Cutting an ensemble down to the part that one row can reach.

The values of each changeable *variable* fall into *cells* that no tree tells apart. Cells are
numbered through all variables. A split is a sorted list of *edges*, the cells at which it changes
side. A *box* is a range of cells for each variable, and a *point* is one cell for each.
"""

from typing import Any, NamedTuple

import numpy as np

from redtab.core.arrays import Floats
from redtab.solver.compiled import helper, kernel
from redtab.solver.ensemble import Indices, Nodes, goes_left

# The columns of `Work.tree`. A node's first child follows it, and takes the box's lowest cell.
VARIABLE, FIRST_EDGE, END_EDGE, SECOND_CHILD, TREE_END = range(5)
# A plain 0 is a literal type to Numba, and would have it compile each function twice.
ZERO: Any = np.int64(0)


class Splits(NamedTuple):
    """Each node's `variable` (-1 if frozen) and its edges, `edges[first_edge:end_edge]`.

    A cell goes left if an even number of the node's edges are at or below it. Variable `v` has
    cells `starts[v]` up to `starts[v + 1]`, and `owner` gives the variable of each cell.
    """

    variable: Indices
    first_edge: Indices
    end_edge: Indices
    edges: Indices
    starts: Indices
    owner: Indices


class Work(NamedTuple):
    """One thread's work space. Pruned forests are stacked in `tree`, `least` and `most`."""

    edges: Indices
    owner: Indices
    tree: Indices
    least: Floats  # The lowest and the highest leaf under each node.
    most: Floats
    cost: Floats  # Of moving to each cell; infinite where that is not allowed.
    cost_above: Floats  # The lowest cost at or above each cell, and at or below it.
    cost_below: Floats
    table: Floats  # What each cell adds to the sum of leaves.
    blame: Floats
    pending: Indices
    pending_cost: Floats
    path: Indices
    path_cost: Floats
    low: Indices
    high: Indices
    anchor: Indices
    guess: Indices
    trial: Indices
    first: Indices  # The cells that the greedy search may move to.
    last: Indices
    per_variable: Floats

    @classmethod
    def allocate(cls, splits: Splits, capacity: int, depth: int) -> "Work":
        cells, variables = len(splits.owner) + 1, len(splits.starts) - 1
        levels, whole = depth + 2, np.int32
        return cls._make(
            [
                splits.edges,
                splits.owner,
                np.empty((capacity, 5), whole),
                *np.empty((2, capacity)),
                *np.zeros((5, cells)),
                np.empty((levels, 4), whole),
                np.empty((levels, 2)),
                np.empty((levels, 3), whole),
                np.empty(levels),
                *np.zeros((7, variables), whole),
                np.zeros(variables),
            ]
        )


@helper
def freeze(nodes: Nodes, splits: Splits, leaves: Floats, row: Floats, work: Work) -> int:
    """Copy the trees into `work`, with frozen splits decided by `row`. Returns their size."""
    tree, pending, size = work.tree, work.pending, 0
    for root in nodes.roots:
        start, waiting = size, 1
        pending[0, 0], pending[0, 1] = root, -1
        while waiting:
            waiting -= 1
            node = pending[waiting, 0]
            if pending[waiting, 1] >= 0:
                tree[pending[waiting, 1], SECOND_CHILD] = size
            while nodes.feature[node] >= 0:
                if splits.variable[node] < 0:
                    left = goes_left(nodes, node, row[nodes.feature[node]])
                    node = nodes.child[node] + (0 if left else 1)
                    continue
                tree[size, VARIABLE] = splits.variable[node]
                tree[size, FIRST_EDGE] = splits.first_edge[node]
                tree[size, END_EDGE] = splits.end_edge[node]
                pending[waiting, 0], pending[waiting, 1] = nodes.child[node] + 1, size
                waiting += 1
                size += 1
                node = nodes.child[node]
            tree[size, VARIABLE] = -1
            work.least[size] = work.most[size] = leaves[node]
            size += 1
        tree[start, TREE_END] = size
    summarise(work, ZERO, size)
    return size


@helper
def summarise(work: Work, begin: int, end: int) -> None:
    for node in range(end - 1, begin - 1, -1):
        if work.tree[node, VARIABLE] >= 0:
            second = work.tree[node, SECOND_CHILD]
            work.least[node] = min(work.least[node + 1], work.least[second])
            work.most[node] = max(work.most[node + 1], work.most[second])


@helper
def prune(work: Work, begin: int, end: int, size: int, spare: float) -> tuple[int, float]:
    """Copy forest `begin:end` to position `size`, without what the box cannot reach.

    A branch is also dropped if it costs over `spare` more than the box's cheapest point, whose
    costs are in `per_variable`. Returns the copy's end, and the sum of the trees that are settled.
    """
    tree, edges, pending, path = work.tree, work.edges, work.pending, work.path
    first, settled, root = size, 0.0, begin
    while root < end:
        start, node, waiting, depth, left_over = size, root, 0, 0, spare
        while True:
            if work.least[node] == work.most[node]:
                tree[size, VARIABLE] = -1
                work.least[size] = work.most[size] = work.least[node]
                size += 1
                if not waiting:
                    break
                waiting -= 1
                node, depth = pending[waiting, 0], pending[waiting, 2]
                tree[pending[waiting, 1], SECOND_CHILD] = size
                path[depth - 1, 0] = pending[waiting, 3]
                left_over = work.pending_cost[waiting, 0]
                work.path_cost[depth - 1] = work.pending_cost[waiting, 1]
                continue
            variable, near, far = tree[node, VARIABLE], node + 1, tree[node, SECOND_CHILD]
            first_edge, end_edge = tree[node, FIRST_EDGE], tree[node, END_EDGE]
            while first_edge < end_edge and edges[first_edge] <= work.low[variable]:
                first_edge += 1
                near, far = far, near
            while first_edge < end_edge and edges[end_edge - 1] > work.high[variable]:
                end_edge -= 1
            if first_edge == end_edge:
                node = near
                continue
            if spare < np.inf:
                paid = work.per_variable[variable]
                for step in range(depth):
                    if path[step, 0] == variable:
                        paid = work.path_cost[step]
                near_cost, far_cost = paid, max(paid, work.cost_above[edges[first_edge]])
                below_last = work.cost_below[edges[end_edge - 1] - 1]
                if (end_edge - first_edge) % 2:
                    near_cost = max(near_cost, below_last)
                else:
                    far_cost = max(far_cost, below_last)
                if max(near_cost, far_cost) - paid > left_over:
                    node = near if near_cost < far_cost else far
                    continue
                work.pending_cost[waiting, 0] = left_over - (far_cost - paid)
                work.pending_cost[waiting, 1] = far_cost
                left_over -= near_cost - paid
                path[depth, 0], work.path_cost[depth] = variable, near_cost
            depth += 1
            tree[size, VARIABLE] = variable
            tree[size, FIRST_EDGE], tree[size, END_EDGE] = first_edge, end_edge
            pending[waiting, 0], pending[waiting, 1] = far, size
            pending[waiting, 2], pending[waiting, 3] = depth, variable
            waiting += 1
            size += 1
            node = near
        if size == start + 1:
            settled += work.least[start]
            size = start
        else:
            tree[start, TREE_END] = size
        root = tree[root, TREE_END]
    summarise(work, first, size)
    return size, settled


@helper
def descend(work: Work, node: int, cell: int) -> tuple[int, int]:
    """The child that `cell` goes to, and the position of the node's first edge above `cell`."""
    first = edge = work.tree[node, FIRST_EDGE]
    while edge < work.tree[node, END_EDGE] and work.edges[edge] <= cell:
        edge += 1
    return (work.tree[node, SECOND_CHILD] if (edge - first) % 2 else node + 1), edge


@kernel
def leaf_regions(
    nodes: Nodes,
    splits: Splits,
    inputs: Floats,
    points: Indices,
    sums: Floats,
    low: Indices,
    high: Indices,
) -> None:
    """Sum each point's leaves, and narrow `low` and `high` to cells that reach the same ones."""
    for row in range(len(points)):
        sums[row] = 0.0
        for node in nodes.roots:
            while nodes.feature[node] >= 0:
                variable = splits.variable[node]
                left = variable >= 0 or goes_left(nodes, node, inputs[row, nodes.feature[node]])
                for edge in range(splits.first_edge[node], splits.end_edge[node]):
                    cell = splits.edges[edge]
                    if cell > points[row, variable]:
                        high[row, variable] = min(high[row, variable], cell - 1)
                        break
                    low[row, variable], left = max(low[row, variable], cell), not left
                node = nodes.child[node] + (0 if left else 1)
            sums[row] += nodes.value[node]
