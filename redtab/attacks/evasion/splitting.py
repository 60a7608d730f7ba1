"""Dividing a box whose best point turned out to be invalid, or not to flip the real model."""

from collections.abc import Iterable

import numpy as np

from redtab.attacks.evasion.boxes import Boxes
from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats


def around_region(
    space: Space, box: Boxes, variables: Iterable[int], low: Floats, high: Floats
) -> Boxes | None:
    """`box` cut along one face of the region `low` to `high`, or None if no face crosses it."""
    for v in variables:
        if halves := _one_option_apart(space, box, v):
            return halves
        if box.low[0, v] < low[v] <= box.high[0, v]:
            return _cut(space, box, v, float(space.grids[v].before(low[v])))
        if box.low[0, v] <= high[v] < box.high[0, v]:
            return _cut(space, box, v, float(high[v]))
    return None


def in_half(space: Space, box: Boxes, variables: Iterable[int]) -> Boxes | None:
    """`box` halved along the widest of `variables`, or None if they all hold one value."""
    widths = {}
    for v in (v for v in variables if v < space.chosen):
        if halves := _one_option_apart(space, box, v):
            return halves
        if box.low[0, v] < box.high[0, v]:
            widths[v] = (box.high[0, v] - box.low[0, v]) / space.unit[v] * space.weight[v]
    if not widths:
        return None
    v = max(widths, key=lambda variable: widths[variable])
    if space.norm == "l0" and box.stay[0, v]:
        own = space.own[box.row[0]]
        return around_region(space, box, [v], own, own)
    middle = space.grids[v].nearest(box.low[0, v] / 2 + box.high[0, v] / 2)
    return _cut(space, box, v, float(min(middle, space.grids[v].before(box.high[0, v]))))


def _one_option_apart(space: Space, box: Boxes, v: int) -> Boxes | None:
    """A blank, or else an old value that is not among the new ones, apart from other options."""
    bits, stays, moves = int(box.blank[0, v]), box.stay[0, v], box.low[0, v] <= box.high[0, v]
    own, first = space.own[box.row[0], v], bits & -bits
    ordinary = space.is_amount[box.row[0], v] or not space.numeric[v]
    among = ordinary and box.low[0, v] <= own <= box.high[0, v]
    if bits and (bits != first or stays or moves):
        halves = box[[0, 0]]
        halves.stay[0, v], halves.blank[:, v] = False, (first, bits - first)
    elif stays and moves and not (among and space.grids[v].nearest(own) == own):
        halves = box[[0, 0]]
        halves.stay[1, v] = False
    else:
        return None
    halves.low[0, v], halves.high[0, v] = np.inf, -np.inf
    return halves


def _cut(space: Space, box: Boxes, v: int, last: float) -> Boxes:
    halves = box[[0, 0]]
    halves.high[0, v], halves.low[1, v] = last, space.grids[v].after(last)
    halves.stay[int(space.own[box.row[0], v] <= last), v] = False
    return halves
