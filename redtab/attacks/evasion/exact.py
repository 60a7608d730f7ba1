"""The white-box search: a solver's answers, held to the schema and to the real model.

A solver finds the cheapest point in a box while ignoring the rules between columns, which gives a
lower bound. If that point is a valid record and flips the model, the box is solved. If not, the
box is divided so as to cut the point off.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from redtab.attacks.evasion import splitting
from redtab.attacks.evasion.boxes import Boxes
from redtab.attacks.evasion.constraints import Constraints
from redtab.attacks.evasion.progress import Progress
from redtab.attacks.evasion.space import batches
from redtab.core.arrays import Floats, Ints, Mask, same
from redtab.solver import compiled

_Flips = Callable[[Ints, Floats], Mask]
_BOXES_PER_ROUND = 16
_MAX_WAITING_CELLS = 5_000_000


class Solver(Protocol):
    """Costs within a share `tolerance` count as equal. `stepwise` models have flat regions.

    `solve` takes up to `batch` boxes, and counts down their rows' `seconds`. It returns each box's
    best point, whether there is one, and a lower bound on the cost.
    """

    tolerance: float
    stepwise: bool
    batch: int

    def solve(self, boxes: Boxes, ceilings: Floats, seconds: Floats) -> tuple[Any, ...]: ...
    def regions(self, rows: Ints, points: Floats) -> tuple[Floats, Floats]: ...


def search_exactly(
    solver: Solver,
    constraints: Constraints,
    waiting: Boxes,
    progress: Progress,
    flips: _Flips,
    rescue: Callable[[Ints], None],
) -> None:
    """Work through the boxes, cheapest first, and record the results in `progress`.

    `flips` asks the real model about valid records. `rescue` is called once with the rows whose
    first answer failed, so that a quick search can give them some valid record.
    """
    space, floor, first = constraints.space, np.full(len(progress.cost), np.inf), True
    while len(waiting):
        waiting = waiting[np.lexsort((waiting.bound, waiting.row))]
        rank = np.arange(len(waiting)) - np.searchsorted(waiting.row, waiting.row)
        ceilings = np.minimum(progress.cost * (1 - solver.tolerance / 2), progress.budget)
        room = max(4 * _BOXES_PER_ROUND, _MAX_WAITING_CELLS // space.own.size)
        dropped = (waiting.bound > ceilings[waiting.row]) | (rank >= room)
        if not first:
            dropped |= progress.seconds[waiting.row] <= 0
        np.minimum.at(floor, waiting.row[dropped], waiting.bound[dropped])
        boxes = waiting[~dropped & (rank < _BOXES_PER_ROUND)]
        waiting = waiting[~dropped & (rank >= _BOXES_PER_ROUND)]
        started, busy = compiled.now(), np.unique(boxes.row)
        np.minimum.at(floor, boxes.row, np.nextafter(ceilings[boxes.row], np.inf))
        boxes = boxes[constraints.tighten(boxes, ceilings[boxes.row])]
        if len(boxes):
            paused, tasks = compiled.now(), [boxes[p] for p in batches(len(boxes), 1, solver.batch)]
            solved = [solver.solve(task, ceilings[task.row], progress.seconds) for task in tasks]
            started += compiled.now() - paused
            points, found, bounds = map(np.concatenate, zip(*solved, strict=True))
            boxes.bound = np.maximum(boxes.bound, bounds)
            failed = found.copy()
            failed[found] = ~_offer(progress, boxes.row[found], points[found], flips)
            np.minimum.at(floor, boxes.row[~failed], boxes.bound[~failed])
            if failed.any():
                parts = _divide(solver, constraints, boxes[failed], points[failed], floor)
                waiting = Boxes.join([waiting, *parts])
                if first:
                    rescue(np.unique(boxes.row[failed]))
        progress.seconds[busy] -= (compiled.now() - started) / max(1, len(busy))
        first = False
    optimal = floor >= progress.cost * (1 - solver.tolerance)
    progress.bound = np.where(optimal, progress.cost, floor)


def _offer(progress: Progress, rows: Ints, points: Floats, flips: _Flips) -> Mask:
    """Keep the points that are valid and flip the model, and say which they are."""
    space = progress.space
    records = space.records(rows, points)
    works = space.valid(rows, records)
    works[works] = flips(rows[works], records[works])
    progress.offer(rows[works], space.completed(points, records)[works])
    return works


def _divide(
    solver: Solver, constraints: Constraints, boxes: Boxes, points: Floats, floor: Floats
) -> list[Boxes]:
    """The parts of each box. One that cannot be divided or ruled out lowers its row's `floor`."""
    space, parts = constraints.space, []
    actual = space.completed(points, space.records(boxes.row, points))
    low, high = solver.regions(boxes.row, points)
    own = space.own[boxes.row]
    kept = same(actual, own)
    broken = np.zeros((len(boxes), 0), dtype=bool)
    if constraints.members:
        singles = Boxes.whole(space)[boxes.row]
        chosen = slice(space.chosen)
        for v in range(space.chosen):
            singles.blank[:, v] = space.blank_bits(v, actual[:, v]) * ~kept[:, v]
        moves = ~kept & (singles.blank == 0)
        singles.low[:, chosen] = np.where(moves, actual, np.inf)[:, chosen]
        singles.high[:, chosen] = np.where(moves, actual, -np.inf)[:, chosen]
        singles.stay[:, chosen] = kept[:, chosen]
        broken = constraints.broken(singles)
        # The solver may have counted on a derived value that the inputs do not give.
        within = ((low <= actual) & (actual <= high)) | (np.isnan(actual) & np.isnan(points))
        broken[:, : len(constraints.derived)] |= ~within[:, space.chosen :]
    for number in range(len(boxes)):
        box, region = boxes[[number]], (low[number], high[number])
        moved = np.flatnonzero(~same(points[number], own[number])).tolist()
        suspects = set().union(*(constraints.members[c] for c in np.flatnonzero(broken[number])))
        halves = None
        if suspects and solver.stepwise:
            faces = [v for v in reversed(moved) if v in suspects]
            halves = splitting.around_region(space, box, faces, *region)
        halves = halves or splitting.in_half(space, box, sorted(suspects))
        if not halves and not suspects:
            everything = [*moved, *range(len(space.columns))]
            halves = splitting.around_region(space, box, everything, *region)
        if halves:
            parts.append(halves)
        elif suspects or not space.valid(box.row, space.records(box.row, points[[number]]))[0]:
            floor[box.row] = np.minimum(floor[box.row], box.bound)
    return parts
