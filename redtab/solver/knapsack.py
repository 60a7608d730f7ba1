"""The cheapest way to gain enough from variables whose effects add up, as in a linear model.

Each variable takes one of its *options*. An option is a single value, or a stretch of values along
which the cost rises in a straight line and the gain follows a line, a logarithm or a square root.
"""

import numpy as np

from redtab.core.arrays import Floats
from redtab.solver.compiled import helper, kernel
from redtab.solver.ensemble import Indices

# The columns of the table of options. A stretch runs LENGTH from START, in steps of STEP.
COST, GAIN, START, DIRECTION, LENGTH, STEP, SLOPE, CURVE, FACTOR = range(9)
LINE, LOG, LOG1P, ROOT = range(4)
# A box gives each variable a range of options, and a range of distances along its stretch.
_FIRST, _LAST, _NEAR, _FAR = range(4)
_SHORT, _ENOUGH, _TRIAL = range(3)
_PRICE_STEPS = 60


@helper
def _gain(options: Floats, option: int, distance: float) -> float:
    start, move = options[option, START], options[option, DIRECTION] * distance
    curve = options[option, CURVE]
    if distance and curve == ROOT:
        move = np.sqrt(max(start + move, 0.0)) - np.sqrt(start)
    elif distance and curve != LINE:
        move = np.log1p(move / (start + (curve == LOG1P)))
    return float(options[option, GAIN] + options[option, FACTOR] * abs(move))


@helper
def _cost(options: Floats, option: int, distance: float) -> float:
    return float(options[option, COST] + options[option, SLOPE] * distance)


@helper
def _floor(distance: float, step: float) -> float:
    return float(np.floor(distance / step + 1e-7) * step) if step else distance


@helper
def _respond(options: Floats, box: Floats, price: float, picks: Floats) -> tuple[float, float]:
    """Pick for each variable the most gain minus `price` times cost. Returns both totals."""
    gained = spent = 0.0
    for variable in range(len(box)):
        best, best_gain, best_cost = -np.inf, 0.0, np.inf
        for option in range(int(box[variable, _FIRST]), int(box[variable, _LAST]) + 1):
            if options[option, COST] == np.inf:
                continue
            length = options[option, LENGTH]
            step = options[option, STEP]
            curve = options[option, CURVE]
            near, far = (box[variable, _NEAR], box[variable, _FAR]) if length else (0.0, 0.0)
            turn = near
            if length and curve != LINE and price * options[option, SLOPE] > 0:
                value = options[option, FACTOR] / (price * options[option, SLOPE])
                value = value * value / 4 if curve == ROOT else value - (curve == LOG1P)
                turn = _floor((value - options[option, START]) * options[option, DIRECTION], step)
            for candidate in range((2 if curve == LINE else 4) if length else 1):
                distance = (near, far, turn, turn + step)[candidate]
                distance = max(near, min(far, distance))
                gain, cost = _gain(options, option, distance), _cost(options, option, distance)
                value = gain - price * cost
                if value > best or (value == best and cost < best_cost):
                    best, best_gain, best_cost = value, gain, cost
                    picks[variable, 0], picks[variable, 1] = option, distance
        gained += best_gain
        spent += best_cost
    return gained, spent


@helper
def _copy(source: Floats, target: Floats) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@helper
def _relax(options: Floats, box: Floats, need: float, cutoff: float, picks: Floats) -> float:
    """A lower bound on the box's cost, from picks on either side of `need` at the same price."""
    high_gain, high_cost = _respond(options, box, 0.0, picks[_ENOUGH])
    if high_gain < need or high_cost == np.inf:
        return np.inf
    low_gain, low_cost = _respond(options, box, 1e100, picks[_SHORT])
    bound = low_cost
    if low_gain >= need:
        _copy(picks[_SHORT], picks[_ENOUGH])
        return bound
    for _ in range(_PRICE_STEPS):
        if high_cost <= low_cost or bound > cutoff:
            break
        price = (high_gain - low_gain) / (high_cost - low_cost)
        gain, cost = _respond(options, box, price, picks[_TRIAL])
        bound = max(bound, cost + (need - gain) / price)
        if not low_gain < gain < high_gain:
            break
        if gain >= need:
            high_gain, high_cost = gain, cost
        else:
            low_gain, low_cost = gain, cost
        _copy(picks[_TRIAL], picks[_ENOUGH if gain >= need else _SHORT])
    return bound


@helper
def _complete(options: Floats, box: Floats, need: float, picks: Floats) -> tuple[float, int]:
    """Go from the short picks towards the others until `need` is met, and no further.

    Leaves the result as the trial picks. Returns its cost, and the last variable moved (or -1).
    """
    short, enough, point = picks[_SHORT], picks[_ENOUGH], picks[_TRIAL]
    _copy(short, point)
    spent, last = 0.0, -1
    for variable in range(len(box)):
        need -= _gain(options, int(short[variable, 0]), short[variable, 1])
    for variable in range(len(box)):
        option, far = int(enough[variable, 0]), enough[variable, 1]
        had = _gain(options, int(short[variable, 0]), short[variable, 1])
        if need > 0 and _gain(options, option, far) > had:
            near, step = min(far, box[variable, _NEAR]), options[option, STEP]
            if _gain(options, option, near) - had >= need:
                far = near
            while _gain(options, option, far) - had >= need:
                middle = _floor(near / 2 + far / 2, step)
                if not near < middle < far:
                    break
                if _gain(options, option, middle) - had >= need:
                    far = middle
                else:
                    near = middle
            need -= _gain(options, option, far) - had
            point[variable, 0], point[variable, 1], last = option, far, variable
        spent += _cost(options, int(point[variable, 0]), point[variable, 1])
    return spent, last


@kernel
def cheapest_sum(
    options: Floats,
    starts: Indices,
    need: float,
    cost_step: float,
    tolerance: float,
    ceiling: float,
    clock: Floats,
    deadline: float,
    stack: Floats,
    bounds: Floats,
    picks: Floats,
    best: Floats,
) -> tuple[float, float]:
    """Write into `best` each variable's option and distance, at the lowest total cost.

    Variable `v` has options `starts[v]` up to `starts[v + 1]`, of which only the last may be a
    stretch. Returns the best cost (infinite if none is within `ceiling`) and a lower bound.
    """
    for variable in range(len(best)):
        last = starts[variable + 1] - 1
        stack[0, variable, _FIRST], stack[0, variable, _LAST] = starts[variable], last
        stack[0, variable, _NEAR], stack[0, variable, _FAR] = 0.0, options[last, LENGTH]
    height, upper, lower, bounds[0] = 1, np.inf, np.inf, 0.0
    while height:
        height -= 1
        box, bound = stack[height], bounds[height]
        if bound <= ceiling and (upper == np.inf or clock[0] <= deadline) and clock[0] < np.inf:
            bound = max(bound, _relax(options, box, need, ceiling, picks))
            if cost_step and bound < np.inf:
                bound = np.ceil(bound / cost_step - 1e-6) * cost_step
            if bound <= ceiling and bound < np.inf:
                cost, variable = _complete(options, box, need, picks)
                if cost <= ceiling:
                    upper, ceiling = cost, cost * (1 - tolerance)
                    _copy(picks[_TRIAL], best)
                unsettled = variable >= 0 and bound <= ceiling and bound < cost
                if unsettled and height + 2 < len(stack) and clock[0] <= deadline:
                    _branch(options, picks, variable, box, stack[height + 1])
                    bounds[height] = bounds[height + 1] = bound
                    height += 2
                    continue
        lower = min(lower, bound)
    return upper, min(lower, upper)


@helper
def _branch(options: Floats, picks: Floats, variable: int, later: Floats, sooner: Floats) -> None:
    """Part the short pick of `variable`, which stays in `later`, from the completed one."""
    _copy(later, sooner)
    short, option = picks[_SHORT, variable, 0], picks[_TRIAL, variable, 0]
    if short < option:
        later[variable, _LAST], sooner[variable, _FIRST] = option - 1, option
    elif short > option:
        later[variable, _FIRST], sooner[variable, _LAST] = option + 1, option
    else:
        distance, step = picks[_TRIAL, variable, 1], options[int(option), STEP]
        near, far = later[variable, _NEAR], later[variable, _FAR]
        if not step and not near + (far - near) / 100 < distance < far - (far - near) / 100:
            distance = near / 2 + far / 2
        later[variable, _FAR], sooner[variable, _NEAR] = max(near, distance - step), distance


@kernel
def smallest_radius(
    options: Floats, starts: Indices, need: float, best: Floats
) -> tuple[float, float]:
    """As `cheapest_sum`, where the cost is that of the dearest variable. It bisects that cost."""
    low, high, radius = 0.0, np.inf, 1e300
    while True:
        gained = 0.0
        for variable in range(len(best)):
            most = -np.inf
            for option in range(starts[variable], starts[variable + 1]):
                if options[option, COST] <= radius:
                    distance = options[option, LENGTH]
                    if _cost(options, option, distance) > radius:
                        distance = (radius - options[option, COST]) / options[option, SLOPE]
                        distance = _floor(distance, options[option, STEP])
                    if _gain(options, option, distance) > most:
                        most = _gain(options, option, distance)
                        best[variable, 0], best[variable, 1] = option, distance
            gained += most
        if radius == high or (gained < need and high == np.inf):
            break
        low, high = (low, radius) if gained >= need else (radius, high)
        radius = np.sqrt(max(low, 1e-300)) * np.sqrt(high)
        if not low * (1 + 1e-14) < radius < high or high < 1e-290:
            radius = high
    if high == np.inf:
        return high, high
    cost = 0.0
    for variable in range(len(best)):
        cost = max(cost, _cost(options, int(best[variable, 0]), best[variable, 1]))
    return cost, cost
