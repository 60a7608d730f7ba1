"""A greedy search that finds good records early, and tidies the ones that are found."""

from redtab.core.arrays import Floats
from redtab.solver.compiled import helper
from redtab.solver.ensemble import Indices
from redtab.solver.pruning import END_EDGE, TREE_END, VARIABLE, ZERO, Splits, Work, descend

# The goal for the sum of leaves, the limit on the cost, and whether costs add up.
Aim = tuple[float, float, bool]
_EXTRA_MOVES = 30


@helper
def evaluate(work: Work, begin: int, end: int, point: Indices) -> float:
    """The sum of the leaves that `point` reaches."""
    total, root = 0.0, begin
    while root < end:
        node = root
        while work.tree[node, VARIABLE] >= 0:
            node = descend(work, node, point[work.tree[node, VARIABLE]])[0]
        total += work.least[node]
        root = work.tree[root, TREE_END]
    return total


@helper
def total_cost(work: Work, point: Indices, additive: bool) -> float:
    total = 0.0
    for cell in point:
        total = total + work.cost[cell] if additive else max(total, work.cost[cell])
    return total


@helper
def profile(work: Work, begin: int, end: int, point: Indices) -> tuple[float, int]:
    """Fill `table` with the exact effect of moving one variable of `point` to each cell in reach.

    Returns the point's own sum, and the number of steps that this took.
    """
    tree, table, seen, first, last = work.tree, work.table, work.per_variable, work.first, work.last
    total, steps, root = 0.0, 0, begin
    for variable in range(len(point)):
        seen[variable] = -1.0
        for cell in range(first[variable], last[variable] + 1):
            table[cell] = 0.0
            steps += 1
    while root < end:
        fork, forks = root, 0
        while tree[fork, VARIABLE] >= 0:
            variable = tree[fork, VARIABLE]
            if seen[variable] != root and first[variable] < last[variable]:
                seen[variable], work.path[forks, 0] = root, fork
                forks += 1
            fork = descend(work, fork, point[variable])[0]
        leaf = work.least[fork]
        total += leaf
        for step in range(forks):
            variable = tree[work.path[step, 0], VARIABLE]
            cell = first[variable]
            while cell <= last[variable]:
                node, stop = work.path[step, 0], last[variable] + 1
                while tree[node, VARIABLE] >= 0:
                    tested = tree[node, VARIABLE]
                    child, edge = descend(work, node, cell if tested == variable else point[tested])
                    if tested == variable and edge < tree[node, END_EDGE]:
                        stop = min(stop, work.edges[edge])
                    node = child
                    steps += 1
                table[cell] += work.least[node] - leaf
                if stop <= last[variable]:
                    table[stop] -= work.least[node] - leaf
                cell = stop
        root = tree[root, TREE_END]
    for variable in range(len(point)):
        for cell in range(first[variable], last[variable]):
            table[cell + 1] += table[cell]
    return total, steps


@helper
def set_reach(work: Work, variable: int, most: float) -> None:
    """Narrow the cells in reach to those that cost at most `most`, and the trial's own."""
    while work.first[variable] < work.trial[variable] and work.cost[work.first[variable]] > most:
        work.first[variable] += 1
    while work.last[variable] > work.trial[variable] and work.cost[work.last[variable]] > most:
        work.last[variable] -= 1


@helper
def improve(
    work: Work,
    splits: Splits,
    size: int,
    aim: Aim,
    own: Indices,
    clock: Floats,
    deadline: float,
) -> tuple[bool, int]:
    """Move `trial`, one variable at a time, until it meets the goal within the limit on its cost.

    Then take back as much as can be taken back. Returns whether it got there, and the steps taken.
    """
    goal, limit, additive = aim
    point, cost, steps = work.trial, work.cost, 0
    reached = evaluate(work, ZERO, size, point) <= goal
    # Under L∞ a move within the limit is free, so its cost only breaks ties.
    overhead = 1e-12 if additive else min(limit, 1e12) + 1e-300
    for variable in range(len(point)):
        work.first[variable] = splits.starts[variable]
        work.last[variable] = splits.starts[variable + 1] - 1
    for _ in range(2 * len(point) + _EXTRA_MOVES):
        for variable in range(len(point)):
            set_reach(work, variable, cost[point[variable]] if reached else limit)
        total, taken = profile(work, ZERO, size, point)
        steps += taken
        spent, best, chosen = total_cost(work, point, additive), 0.0, -1
        for variable, current in enumerate(point):
            for cell in range(work.first[variable], work.last[variable] + 1):
                effect, extra = work.table[cell], cost[cell] - cost[current]
                if not reached:
                    affordable = (spent + extra if additive else cost[cell]) <= limit
                    gain = min(-effect, total - goal + 1e-9) if affordable else 0.0
                    merit = gain / (max(extra, 0.0) + overhead)
                elif total + effect > goal or extra > 0:
                    continue
                elif extra < 0:
                    merit = 1 + (-extra if additive else cost[current] - 1e-3 * cost[cell])
                else:
                    merit = (abs(current - own[variable]) - abs(cell - own[variable])) / len(cost)
                if merit > best:
                    best, chosen = merit, cell
        if chosen < 0 or clock[0] > deadline:
            break
        point[splits.owner[chosen]], reached = chosen, total + work.table[chosen] <= goal
    return reached, steps
