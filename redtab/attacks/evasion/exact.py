"""The white-box search: a solver's answers, held to the schema and to the real model.

A solver finds the cheapest point in a box while ignoring the rules between columns, which gives a
lower bound. If that point is a valid record and flips the model, the box is solved. If not, the
box is divided so as to cut the point off.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from redtab.attacks.evasion import splitting
from redtab.attacks.evasion.boxes import Answers, Boxes
from redtab.attacks.evasion.constraints import Constraints
from redtab.attacks.evasion.progress import Progress
from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Ints, Mask, same
from redtab.core.errors import NotApplicable
from redtab.solver import compiled

_BOXES_PER_ROUND = 16
_MAX_WAITING_CELLS = 5_000_000
_MAX_BLANKS = 62


class Solver(Protocol):
    """Costs within a share `tolerance` count as equal. `stepwise` models have flat regions."""

    tolerance: float
    stepwise: bool

    def solve(self, boxes: Boxes, ceilings: Floats, seconds: Floats) -> Answers: ...
    def regions(self, rows: Ints, points: Floats) -> tuple[Floats, Floats]: ...


def whole_boxes(space: Space) -> Boxes:
    """For each row, one box with everything that it may become."""
    if any(len(blanks) > _MAX_BLANKS for blanks in space.blanks):
        raise NotApplicable(f"A column has over {_MAX_BLANKS} special codes.")
    return Boxes(
        np.arange(len(space)),
        space.low.copy(),
        space.high.copy(),
        np.ones(space.own.shape, dtype=bool),
        np.where(space.may_blank, [2 ** len(blanks) - 1 for blanks in space.blanks], 0),
        np.zeros(len(space)),
    )


def search_exactly(
    solver: Solver,
    constraints: Constraints,
    waiting: Boxes,
    progress: Progress,
    flips: Callable[[Ints, Floats], Mask],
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
        np.minimum.at(floor, boxes.row, _just_over(ceilings[boxes.row]))
        boxes = boxes[constraints.tighten(boxes, ceilings[boxes.row])]
        if len(boxes):
            paused = compiled.now()
            answers = solver.solve(boxes, ceilings[boxes.row], progress.seconds)
            started += compiled.now() - paused
            boxes.bound = np.maximum(boxes.bound, answers.bound)
            failed = _try_points(space, boxes, answers, progress, flips)
            np.minimum.at(floor, boxes.row[~failed], boxes.bound[~failed])
            if failed.any():
                parts = _divide(solver, constraints, boxes[failed], answers.point[failed], floor)
                waiting = Boxes.join([waiting, *parts])
                if first:
                    rescue(np.unique(boxes.row[failed]))
        progress.seconds[busy] -= (compiled.now() - started) / max(1, len(busy))
        first = False
    solved = floor >= progress.cost * (1 - solver.tolerance)
    progress.bound = np.where(solved, progress.cost, floor)


def _just_over(ceilings: Floats) -> Floats:
    return np.nextafter(ceilings, np.inf)


def _try_points(
    space: Space,
    boxes: Boxes,
    answers: Answers,
    progress: Progress,
    flips: Callable[[Ints, Floats], Mask],
) -> Mask:
    """Keep the points that are valid and flip the model. Returns the boxes whose point is not."""
    tried = np.flatnonzero(answers.found)
    rows = boxes.row[tried]
    records = space.records(rows, answers.point[tried])
    works = space.valid(rows, records)
    works[works] = flips(rows[works], records[works])
    progress.offer(rows[works], space.completed(answers.point[tried], records)[works])
    failed = np.zeros(len(boxes), dtype=bool)
    failed[tried[~works]] = True
    return failed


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
        singles = whole_boxes(space)[boxes.row]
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
