"""The control for evasion: changes of the same size, made without asking the model."""

from typing import Any

import numpy as np
import pandas as pd

from redtab.attacks.evasion.proposals import Proposals
from redtab.attacks.evasion.space import Cost, Scale, Space
from redtab.core.arguments import checked
from redtab.core.arrays import Mask
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.models.judging import judge

_TRIES = 20


@checked
def change_at_random(
    domain: Domain,
    rows: pd.DataFrame,
    *,
    budget: Any,
    cost: Cost = "l1",
    scale: Scale = "spread",
    seed: int = 0,
) -> pd.DataFrame:
    """`rows`, each with a random valid change within the threat that costs up to `budget`.

    That may be one number for each row. A row for which no such change turns up stays as it is.
    """
    budgets = np.asarray(budget)
    if (
        budgets.dtype.kind not in "iuf"
        or budgets.shape not in ((), (len(rows),))
        or not np.all(budgets > 0 if budgets.ndim == 0 else budgets >= 0)
    ):
        raise InputError("The `budget` must be a number above 0, or one number for each row.")
    space, budgets = Space(domain, rows, cost, scale), np.full(len(rows), budgets, dtype=float)
    points, done = space.own[:, : space.chosen].copy(), np.zeros(len(space), dtype=bool)
    if space.chosen and len(space):
        proposals = Proposals(space, np.random.default_rng(seed))
        for _ in range(_TRIES):
            if not len(waiting := np.flatnonzero(~done & (budgets > 0))):
                break
            drawn = proposals.spend(waiting, budgets[waiting, None])
            points[waiting], costs = drawn, space.cost(waiting, drawn)
            affordable = (costs > 0) & (costs <= budgets[waiting] * (1 + 1e-9))
            done[waiting] = space.valid(waiting, space.records(waiting, drawn)) & affordable
    return space.examples(done, points)


@checked
def random_control(model: Any, domain: Domain, rows: pd.DataFrame, **options: Any) -> Mask:
    """Which of `rows` the judge finds reversed by `change_at_random` with these `options`."""
    changed = change_at_random(domain, rows, **options)
    return judge(model, domain, rows, changed)["success"].to_numpy()
