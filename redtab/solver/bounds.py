"""A lower bound on a pruned forest that is a sum of one table per variable.

The usual bound adds up each tree's lowest leaf, as if each tree could choose a record of its own.
This one makes all trees share the record and its cost. It is exact for trees that have only one
undecided variable, so it tightens far faster as a box shrinks.
"""

import numpy as np

from redtab.solver.compiled import helper
from redtab.solver.pruning import (
    END_EDGE,
    FIRST_EDGE,
    SECOND_CHILD,
    TREE_END,
    VARIABLE,
    Work,
    descend,
)

_PRICE_STEPS = 8


@helper
def tabulate(work: Work, begin: int, end: int) -> tuple[float, float]:
    """Fill `table` so that the sum at the anchor, plus a point's cells, bounds the point's sum.

    A point leaves the anchor's path through a tree at some first node, and then gets at least the
    lowest leaf on the other side. Returns the sum at the anchor, and that of the lowest leaves.
    """
    tree, edges, table, path = work.tree, work.edges, work.table, work.path
    low, high, raised = work.low, work.high, work.per_variable
    for variable in range(len(low)):
        raised[variable] = 0.0
        for cell in range(low[variable], high[variable] + 1):
            table[cell] = 0.0
    at_anchor, lowest, root = 0.0, 0.0, begin
    while root < end:
        node, depth = root, 0
        while tree[node, VARIABLE] >= 0:
            variable = tree[node, VARIABLE]
            path[depth, 0], path[depth, 1], path[depth, 2] = node, low[variable], high[variable]
            depth += 1
            child, edge = descend(work, node, work.anchor[variable])
            if tree[node, END_EDGE] - tree[node, FIRST_EDGE] == 1:
                # Deeper splits on this variable matter only on the anchor's side of this one.
                if child == node + 1:
                    high[variable] = min(high[variable], edges[edge] - 1)
                else:
                    low[variable] = max(low[variable], edges[edge - 1])
            node = child
        leaf, all_raised, child = work.least[node], 0.0, node
        at_anchor += leaf
        lowest += work.least[root]
        for step in range(depth - 1, -1, -1):
            node = path[step, 0]
            variable, first_edge = tree[node, VARIABLE], tree[node, FIRST_EDGE]
            low[variable], high[variable] = path[step, 1], path[step, 2]
            second = child == node + 1
            change = (
                work.least[tree[node, SECOND_CHILD] if second else node + 1] - leaf - all_raised
            )
            if tree[node, END_EDGE] - first_edge == 1:
                change += raised[variable]
                if change > raised[variable]:
                    all_raised += change - raised[variable]
                    raised[variable] = change
            else:
                change = min(change, 0.0)
            # The table holds differences between neighbouring cells until the last loop.
            inside, cell = not second, low[variable]
            for edge in range(first_edge, tree[node, END_EDGE] + 1):
                stop = high[variable] + 1
                if edge < tree[node, END_EDGE]:
                    stop = max(cell, min(stop, edges[edge]))
                if inside and cell < stop:
                    table[cell] += change
                    work.blame[stop - 1] += change
                inside, cell = not inside, stop
            child = node
        for step in range(depth):
            raised[tree[path[step, 0], VARIABLE]] = 0.0
        root = tree[root, TREE_END]
    for variable in range(len(low)):
        running = 0.0
        for cell in range(low[variable], high[variable] + 1):
            running += table[cell]
            table[cell] = running
            running -= work.blame[cell]
            work.blame[cell] = 0.0
    return at_anchor, lowest


@helper
def best_response(work: Work, limit: float, price: float) -> tuple[float, float]:
    """Set `trial` to the cells with the lowest table value plus `price` times cost.

    Returns their table sum and their cost. `per_variable` gets each variable's minimum.
    """
    total, spent = 0.0, 0.0
    for variable in range(len(work.low)):
        lowest, chosen = np.inf, work.low[variable]
        for cell in range(work.low[variable], work.high[variable] + 1):
            if work.cost[cell] <= limit:
                value = work.table[cell] + price * work.cost[cell]
                if value < lowest or (value == lowest and work.cost[cell] < work.cost[chosen]):
                    lowest, chosen = value, cell
        work.trial[variable], work.per_variable[variable] = chosen, lowest
        total += work.table[chosen]
        spent += work.cost[chosen]
    return total, spent


@helper
def minimise(work: Work, limit: float, additive: bool, goal: float) -> tuple[float, float]:
    """A lower bound on the table sum of the points within `limit`, and the price that gives it.

    With additive costs this is a knapsack, relaxed by putting a price on cost. `guess` becomes an
    affordable point with a low sum. The search for a price stops once the bound passes `goal`.
    """
    price = 0.0
    dear_sum = dear_cost = cheap_sum = cheap_cost = bound = 0.0
    for step in range(_PRICE_STEPS):
        total, spent = best_response(work, limit, price)
        bound = total + price * (spent - limit)
        if spent <= limit or step == 1 or not additive:
            if step > 1 and total >= cheap_sum:
                break
            cheap_sum, cheap_cost = total, spent
            for variable in range(len(work.low)):
                work.guess[variable] = work.trial[variable]
            if not step:
                break
        elif step > 1 and spent >= dear_cost:
            break
        else:
            dear_sum, dear_cost = total, spent
        if step == 1:
            bound = -np.inf
        if bound > goal or step == _PRICE_STEPS - 1:
            break
        price = max(0.0, (cheap_sum - dear_sum) / (dear_cost - cheap_cost)) if step else 1e100
    return bound, price
