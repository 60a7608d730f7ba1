"""Boxes of raw values: the subproblems of the white-box search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from redtab.attacks.evasion.space import Space
from redtab.core.arrays import Floats, Ints, Mask
from redtab.core.errors import NotApplicable
from redtab.solver import compiled

_MAX_BLANKS = 62


@dataclass
class Boxes:
    """Parts of the search space. Each belongs to one `row`, and holds nothing cheaper than `bound`.

    A variable may take a new value from `low` to `high`, or keep its old one if `stay`. `blank` has
    a bit for each of its missing values and special codes that it may become.
    """

    row: Ints
    low: Floats
    high: Floats
    stay: Mask
    blank: Ints
    bound: Floats

    @classmethod
    def whole(cls, space: Space) -> Self:
        """For each row, one box with everything that it may become."""
        if any(len(blanks) > _MAX_BLANKS for blanks in space.blanks):
            raise NotApplicable(f"A column has over {_MAX_BLANKS} special codes.")
        blank = np.where(space.may_blank, [2 ** len(blanks) - 1 for blanks in space.blanks], 0)
        rows, stay = np.arange(len(space)), np.ones(space.own.shape, dtype=bool)
        return cls(rows, space.low.copy(), space.high.copy(), stay, blank, np.zeros(len(space)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    def allow(self, space: Space, v: int, values: Floats) -> Mask:
        """Boxes by `values`: whether variable `v` may be changed to each."""
        if space.numeric[v]:
            usable = space.columns[v].is_amount(values) & (space.grids[v].nearest(values) == values)
        else:
            usable = np.isin(values, space.levels[v])
        inside = usable & (values >= self.low[:, v, None]) & (values <= self.high[:, v, None])
        return np.asarray(inside | ((self.blank[:, v, None] & space.blank_bits(v, values)) != 0))

    def share_out(
        self, solve: Callable[..., None], allocate: Callable[[], Any], seconds: Floats
    ) -> None:
        """Call `solve(box, clock, deadline, work)` on threads, each with `work` from `allocate`.

        A row's boxes count down its `seconds`.
        """
        starts = [0, *(np.flatnonzero(np.diff(self.row)) + 1).tolist(), len(self)]

        def solve_row(clock: Floats, work: Any, job: int) -> None:
            row = self.row[starts[job]]
            # Even a search without a limit needs a deadline that a stopped clock is past.
            deadline = compiled.now() + min(seconds[row], 1e300)
            for box in range(starts[job], starts[job + 1]):
                solve(box, clock, deadline, work)
            seconds[row] = deadline - compiled.now()

        # A call that is out of time at once gets compiling done before any row's time starts.
        solve(0, np.array([np.inf]), 0.0, allocate())
        compiled.run_jobs(len(starts) - 1, lambda clock: partial(solve_row, clock, allocate()))
