"""Branch and bound for the cheapest point whose leaves add up to at most a goal."""

from typing import NamedTuple

import numpy as np

from redtab.core.arrays import Floats, Ints
from redtab.solver.bounds import minimise, tabulate
from redtab.solver.compiled import helper, kernel
from redtab.solver.descent import Aim, evaluate, improve, total_cost
from redtab.solver.ensemble import Indices, Nodes
from redtab.solver.pruning import (
    END_EDGE,
    FIRST_EDGE,
    SECOND_CHILD,
    VARIABLE,
    ZERO,
    Splits,
    Work,
    freeze,
    prune,
)

# Costs that agree to this share are the same cost.
TOLERANCE = 1e-10
_FIRST_RADIUS = 1e-5
_TIDY_SECONDS = 0.1


class Stack(NamedTuple):
    """Boxes that wait, each with its anchor and with the forest and settled sum of its parent."""

    boxes: Indices
    forests: Ints
    settled: Floats

    @classmethod
    def allocate(cls, variables: int, height: int = 2048) -> "Stack":
        boxes = np.empty((height, 3, variables), np.int32)
        return cls(boxes, np.empty((height, 2), np.int64), np.empty(height))


@helper
def load_costs(work: Work, splits: Splits, cost: Floats, additive: bool) -> tuple[float, float]:
    """Take over one row's costs. Returns the smallest one above 0, and the dearest point's."""
    smallest, dearest = np.inf, 0.0
    for variable in range(len(work.low)):
        first, last = splits.starts[variable], splits.starts[variable + 1] - 1
        below, above, largest = np.inf, np.inf, 0.0
        for offset in range(last - first + 1):
            value = work.cost[first + offset] = cost[first + offset]
            below, above = min(below, value), min(above, cost[last - offset])
            work.cost_below[first + offset], work.cost_above[last - offset] = below, above
            if 0 < value < np.inf:
                smallest, largest = min(smallest, value), max(largest, value)
        dearest = dearest + largest if additive else max(dearest, largest)
    return smallest, dearest


@helper
def narrow(work: Work, limit: float, additive: bool) -> float:
    """Shrink the box to what `limit` can pay for. Returns what its cheapest point leaves over."""
    low, high, spare = work.low, work.high, limit
    for variable in range(len(low)):
        cheapest = np.inf
        for cell in range(low[variable], high[variable] + 1):
            cheapest = min(cheapest, work.cost[cell])
        if cheapest > limit:
            return -1.0
        work.per_variable[variable] = cheapest
        spare -= cheapest if additive else 0.0
    if spare < 0:
        return spare
    for variable in range(len(low)):
        most = work.per_variable[variable] + spare if additive else limit
        while work.cost[low[variable]] > most:
            low[variable] += 1
        while work.cost[high[variable]] > most:
            high[variable] -= 1
        work.anchor[variable] = max(low[variable], min(high[variable], work.anchor[variable]))
    return spare if additive else np.inf


@helper
def shave(work: Work, limit: float, price: float, slack: float) -> float:
    """Drop the outer cells that alone would lift the bound by over `slack`.

    Returns the share of the box's volume that is left.
    """
    low, high, share = work.low, work.high, 1.0
    for variable in range(len(low)):
        most, width = work.per_variable[variable] + slack, high[variable] - low[variable] + 1
        first, last = high[variable], low[variable]
        for cell in range(low[variable], high[variable] + 1):
            if work.cost[cell] <= limit and work.table[cell] + price * work.cost[cell] <= most:
                first, last = min(first, cell), cell
        low[variable], high[variable] = min(first, last), last
        share *= (last - low[variable] + 1) / width
    return share


@helper
def choose_edge(work: Work, begin: int, end: int) -> int:
    """The edge to branch on, or -1 if no split is left inside the box."""
    tree, weight, blame = work.tree, work.per_variable, work.blame
    for variable in range(len(weight)):
        weight[variable] = 0.0
    for node in range(begin, end):
        variable = tree[node, VARIABLE]
        if variable >= 0:
            edge = work.edges[(tree[node, FIRST_EDGE] + tree[node, END_EDGE]) // 2]
            if work.low[variable] < edge <= work.high[variable]:
                second = tree[node, SECOND_CHILD]
                span = work.most[node] - work.least[node]
                inner = max(
                    work.most[node + 1] - work.least[node + 1],
                    work.most[second] - work.least[second],
                )
                stake = inner + 0.1 * span + 1e-12
                weight[variable] += stake
                blame[edge] += stake
    chosen, widest, edge = 0, 0, -1
    for variable in range(len(weight)):
        if weight[variable] > weight[chosen]:
            chosen = variable
        if work.high[variable] - work.low[variable] > work.high[widest] - work.low[widest]:
            widest = variable
    running = 0.0
    for variable in range(len(weight)):
        for cell in range(work.low[variable] + 1, work.high[variable] + 1):
            if variable == chosen and edge < 0 and blame[cell] > 0:
                running += blame[cell]
                if running >= weight[chosen] / 2:
                    edge = cell
            blame[cell] = 0.0
    if edge < 0 and work.high[widest] > work.low[widest]:
        edge = (work.low[widest] + work.high[widest] + 1) // 2
    return int(edge)


@helper
def push(stack: Stack, height: int, work: Work, begin: int, end: int, settled: float) -> None:
    for variable in range(len(work.low)):
        stack.boxes[height, 0, variable] = work.low[variable]
        stack.boxes[height, 1, variable] = work.high[variable]
        stack.boxes[height, 2, variable] = work.guess[variable]
    stack.forests[height, 0], stack.forests[height, 1] = begin, end
    stack.settled[height] = settled


@helper
def pop(stack: Stack, height: int, work: Work) -> None:
    for variable in range(len(work.low)):
        work.low[variable] = stack.boxes[height, 0, variable]
        work.high[variable] = stack.boxes[height, 1, variable]
        work.anchor[variable] = stack.boxes[height, 2, variable]


@helper
def assign(target: Indices, source: Indices) -> None:
    for variable in range(len(source)):
        target[variable] = source[variable]


@helper
def examine(work: Work, stack: Stack, height: int, aim: Aim) -> tuple[int, bool, int]:
    """Replace the box at `height` with whichever parts of it may meet the goal within the limit.

    Returns the new height, whether `guess` meets the goal, and the size of the box's forest.
    """
    goal, limit, additive = aim
    pop(stack, height, work)
    spare = narrow(work, limit, additive)
    if spare < 0:
        return height, False, 0
    parent, begin = stack.forests[height, 0], stack.forests[height, 1]
    end, settled = prune(work, parent, begin, begin, spare)
    settled, size = settled + stack.settled[height], end - begin
    at_anchor, lowest = tabulate(work, begin, end)
    if settled + lowest > goal:
        return height, False, size
    room = goal - settled - at_anchor
    bound, price = minimise(work, limit, additive, room + 1e-10)
    slack = room - bound + (1e-10 if price else 0.0)
    if slack < 0:
        return height, False, size
    share = shave(work, limit, price, slack)
    found = settled + evaluate(work, begin, end, work.guess) <= goal
    # A box that has shrunk a lot, or whose limit is about to, is worth bounding again as it is.
    again = found or share < 0.3
    edge = 0 if again else choose_edge(work, begin, end)
    if edge < 0:
        return height, False, size
    if end + size > len(work.least):
        # There is no room to prune this forest again, so the parts start from its parent.
        begin, end, settled = parent, begin, stack.settled[height]
    push(stack, height, work, begin, end, settled)
    if again:
        return height + 1, found, size
    push(stack, height + 1, work, begin, end, settled)
    variable = work.owner[edge]
    lower_half = 1 if work.guess[variable] < edge else 0
    stack.boxes[height + lower_half, 1, variable] = edge - 1
    stack.boxes[height + 1 - lower_half, 0, variable] = edge
    return height + 2, False, size


@kernel
def cheapest_point(
    nodes: Nodes,
    splits: Splits,
    leaves: Floats,
    goal: float,
    row: Floats,
    cost: Floats,
    own: Indices,
    additive: bool,
    step: float,
    ceiling: float,
    clock: Floats,
    deadline: float,
    work: Work,
    stack: Stack,
    best: Indices,
) -> tuple[float, float]:
    """Write into `best` the cheapest point whose sum of `leaves` is at most `goal`.

    A point's cost is the sum of its cells' `cost` if `additive`, or else the largest, and any two
    costs differ by `step` or more. Points that cost over `ceiling` are ignored. The search ends
    when `clock` passes `deadline`. Returns the best cost (infinite if none) and a lower bound.

    A radius grows from the smallest cost, and each radius is searched depth first. So the lower
    bound rises steadily, and no time goes into regions far beyond the optimum. A long search gives
    a share of its effort to greedy moves, so that it has an example when its time runs out.
    """
    size = freeze(nodes, splits, leaves, row, work)
    smallest, dearest = load_costs(work, splits, cost, additive)
    limit = min(ceiling, dearest) * (1 + TOLERANCE / 4)
    radius, upper, lower = max(min(smallest, limit), _FIRST_RADIUS * limit), np.inf, 0.0
    effort, greedy_effort, height = 0, 5 * size, ZERO
    while not height and lower < upper:
        if step:
            radius = np.floor(radius / step + 1e-6) * step * (1 + TOLERANCE / 4)
        for variable in range(len(own)):
            work.low[variable] = splits.starts[variable]
            work.high[variable] = splits.starts[variable + 1] - 1
        assign(work.guess, own)
        push(stack, height, work, ZERO, size, 0.0)
        height, boxes = height + 1, 0
        while 0 < height < len(stack.settled) and upper > 0 and clock[0] <= deadline:
            aim = (goal, min(radius, limit), additive)
            height, found, examined = examine(work, stack, height - 1, aim)
            effort, boxes = effort + examined + len(own), boxes + 1
            assign(work.trial, work.guess)
            if greedy_effort < effort // 8 and total_cost(work, work.trial, additive) <= limit:
                aim = (goal, limit, additive)
                found, steps = improve(work, splits, size, aim, own, clock, deadline)
                greedy_effort += steps
            if found:
                upper = total_cost(work, work.trial, additive)
                limit = (upper - step) * (1 + TOLERANCE / 8 if step else 1 - TOLERANCE)
                assign(best, work.trial)
                if upper > 1.6 * lower and not step:
                    # The radius overshot. Halving the gap beats creeping down point by point.
                    radius = min(radius, (lower + upper) / 2)
        if not height:
            if radius >= limit:
                lower = limit if upper == np.inf and ceiling < dearest else upper
                break
            lower = radius * (1 - TOLERANCE) + step
            radius = max(radius * (4.0 if boxes < 3 else 1.5), radius + step)
    if upper < np.inf:
        # Among equally cheap points, prefer the one that changes least.
        assign(work.trial, best)
        improve(work, splits, size, (goal, upper, additive), own, clock, deadline + _TIDY_SECONDS)
        assign(best, work.trial)
        upper = total_cost(work, best, additive)
    return upper, min(lower, upper)
