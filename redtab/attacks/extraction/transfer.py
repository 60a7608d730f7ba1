"""Transfer: search the copy for evasions at leisure, then try them on the real model once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from redtab.attacks.evasion.control import random_control
from redtab.attacks.evasion.result import Evasion
from redtab.attacks.evasion.search import evade
from redtab.attacks.extraction.copying import Copy
from redtab.attacks.extraction.fidelity import held_out
from redtab.core.arguments import Count, checked
from redtab.core.decision import Decision
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.core.estimates import Estimate, gain, rate
from redtab.models.judging import judge
from redtab.models.scoring import scorer


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """How often examples made on a copy (`found`) beat the real model.

    `success` is the share of all the rows tried. The `control` spends the same cost at
    random, and `effect` is the gain over it. `verdicts` are the judge's, row by row.
    """

    found: Evasion
    verdicts: pd.DataFrame
    success: Estimate
    control: Estimate
    effect: Estimate

    def __repr__(self) -> str:
        return (
            f"The copy yields an example for {self.found.broken().sum():,} of "
            f"{len(self.verdicts):,} flagged rows, and {self.success.count:,} beat the real model. "
            f"Random changes of the same cost beat it {self.control.count:,} times."
        )


@checked
def evade_copy(
    copy: Copy, domain: Domain, rows: pd.DataFrame, *, margin: float = 1.0, **options: Any
) -> Evasion:
    """The cheapest changes that get `rows` past the copy's trees. The real model is not asked.

    The copy is never exact, so the search aims a `margin` of log-odds below its threshold. Where
    that is out of reach it tries half, and then none. `options` go to `evade`. The table's status
    and bounds speak of the copy, not of the real model.
    """
    if not 0 <= margin < np.inf:
        raise InputError(f"The margin must be 0 or more, not {margin}.")
    scores, pending = scorer(copy.model, domain)(rows), np.ones(len(rows), dtype=bool)
    idle = {"status": "unknown", "cost": np.nan, "lower_bound": 0.0, "queries": 0}
    tables, examples = [pd.DataFrame(idle | {"timed_out": False}, index=rows.index)], [rows]
    latest = np.arange(len(rows))
    for depth in dict.fromkeys((margin, margin / 2, 0.0)):
        aim = float(np.clip(expit(logit(copy.threshold) - depth), 1e-12, 1 - 1e-12))
        tried = np.flatnonzero(pending & (scores >= aim))
        aimed = replace(domain, decision=Decision("threshold", aim))
        if len(tried) or depth == margin:
            found = evade(copy.model, aimed, rows.iloc[tried], access="white", **options)
        if len(tried):
            latest[tried] = sum(map(len, tables)) + np.arange(len(tried))
            pending[tried] = ~found.broken()
            tables.append(found.table)
            examples.append(found.examples)
    table, changed = (pd.concat(parts).iloc[latest] for parts in (tables, examples))
    return replace(found, rows=rows.copy(), examples=changed, table=table)


@checked
def transfer_examples(
    copy: Copy,
    model: Any,
    domain: Domain,
    rows: pd.DataFrame | None = None,
    *,
    count: Count = 100,
    margin: float = 1.0,
    seed: int = 0,
    **options: Any,
) -> Transfer:
    """Run `evade_copy`, and have the real model judge the examples (Papernot et al. 2017).

    It takes up to `count` of `rows` (by default the test rows) that the model flags and that the
    thief has not seen.
    """
    rows, score = held_out(copy, model, domain, rows), scorer(model, domain)
    threshold, rng = score.threshold(domain), np.random.default_rng(seed)
    rows = rows.iloc[np.sort(rng.permutation(np.flatnonzero(score(rows) >= threshold))[:count])]
    if not len(rows):
        raise NotApplicable("The model flags none of these rows, so there is nothing to evade.")
    found = evade_copy(copy, domain, rows, margin=margin, seed=seed, **options)
    costs = {name: options[name] for name in ("cost", "scale") if name in options}
    spent, verdicts = found.table["cost"].fillna(0), judge(score, domain, rows, found.examples)
    control = random_control(score, domain, rows, budget=spent, seed=seed, **costs)
    hits = verdicts["success"]
    return Transfer(found, verdicts, rate(hits), rate(control), gain(hits, control))
