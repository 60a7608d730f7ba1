"""Boxes of raw values, and what a solver says about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from redtab.core.arrays import Floats, Ints, Mask
from redtab.solver import compiled

Worker = Callable[[int, float], None]


class _Columns:
    """Arrays of one length that are indexed and joined together."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass
class Boxes(_Columns):
    """Parts of the search space. Each belongs to one `row`, and holds nothing cheaper than `bound`.

    A variable may take a new value from `low` to `high`, or keep its old one if `stay`. `blank` has
    a bit for each of its gaps and special codes that it may become.
    """

    row: Ints
    low: Floats
    high: Floats
    stay: Mask
    blank: Ints
    bound: Floats

    def share_out(self, make_worker: Callable[[Floats], Worker], seconds: Floats) -> None:
        """Have a worker solve each box by a deadline. A row's boxes count down its `seconds`."""
        starts = [0, *(np.flatnonzero(np.diff(self.row)) + 1).tolist(), len(self)]
        # A call that is out of time at once gets compiling done before any row's time starts.
        make_worker(np.array([np.inf]))(0, 0.0)

        def make_row_worker(clock: Floats) -> Callable[[int], None]:
            solve = make_worker(clock)

            def solve_row(job: int) -> None:
                row = self.row[starts[job]]
                # Even a search without a limit needs a deadline that a stopped clock is past.
                deadline = compiled.now() + min(seconds[row], 1e300)
                for box in range(starts[job], starts[job + 1]):
                    solve(box, deadline)
                seconds[row] = deadline - compiled.now()

            return solve_row

        compiled.run_jobs(len(starts) - 1, make_row_worker)


@dataclass
class Answers(_Columns):
    """For each box, its best `point` if one was `found`, and a lower `bound` on the cost."""

    point: Floats
    found: Mask
    bound: Floats
