"""What the evasion checks share: their rows, their budget and their control."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from redtab.attacks.evasion.black_box import Strategy
from redtab.attacks.evasion.control import change_at_random
from redtab.attacks.evasion.search import evade
from redtab.checks.check import Context, Outcome
from redtab.core.errors import NotGiven
from redtab.core.estimates import rate
from redtab.core.exhibits import Chart, Series, Table
from redtab.models.judging import judge

BUDGET = 1.0
_SHOWN_COLUMNS = 10
_SEARCHED_CELLS = 10_000


def measure_evasion(
    context: Context, access: Literal["white", "score", "label"], strategy: Strategy = "auto"
) -> Outcome:
    """How many flagged rows a small change unflags, beside a random change of that size."""
    domain, model, seed = context.domain, context.model, context.seed
    count, queries, seconds = (60, 150, 1.5) if context.quick else (200, 400, 8.0)
    rows = context.flagged_rows(min(count, max(20, _SEARCHED_CELLS // len(domain.features))))
    if not domain.threat.changes:
        raise NotGiven("The threat lets no column change.")
    context.require_skill("there is nothing for an attacker to evade")
    search = partial(
        evade, model, domain, rows, access=access, strategy=strategy, queries=queries, seed=seed
    )
    found = search(seconds=seconds / len(rows))
    if 0 < found.table["timed_out"].mean() <= 0.1:
        # So few may only have met a busy machine, which should not change the report.
        found = search(seconds=5 * seconds / len(rows))
    blind = change_at_random(domain, rows, budget=BUDGET, seed=seed)
    lucky = judge(model, domain, rows, blind, model.threshold(domain))["success"].to_numpy()
    broken, safe = found.broken(BUDGET), found.proved_safe(BUDGET)
    unfinished = found.table["timed_out"].to_numpy() & ~broken & ~safe
    summary = (
        f"{broken.sum():,} of {len(rows):,} flagged rows go unflagged after a valid change of at "
        f"most one typical deviation. A random change of that size unflags {lucky.sum():,}."
    )
    if safe.any():
        summary += f" {safe.sum():,} are proved safe from any such change."
    if unfinished.any():
        summary += f" The search ran out of time on {unfinished.sum():,}."
    counts = {"go unflagged": broken, "proved safe": safe, "out of time": unfinished}
    counts["no example, and no proof"] = ~(broken | safe | unfinished)
    notes = [
        *found.notes,
        f"The {found.method} ran on {len(rows):,} of the {context.baseline.flagged.sum():,} "
        "flagged test rows.",
        "A number's change is measured in median absolute deviations of its column. A new level "
        "counts as 1, as does filling a cell in or leaving it blank. The changes in a row are "
        "added up. Unless the threat states other limits, values stay within the data's range.",
    ]
    if found.table["queries"].any():
        notes.append(f"It made at most {found.table['queries'].max():,} queries for a row.")
    charts, evidence = [found.chart(mark=BUDGET)], []
    if broken.any():
        within = replace(
            found,
            rows=found.rows[broken],
            examples=found.examples[broken],
            table=found.table[broken],
        )
        notes.append(f"The median example costs {within.table['cost'].median():.3g}.")
        leaned_on = within.leverage().head(_SHOWN_COLUMNS)
        bars = [Series.of("examples", leaned_on.index, leaned_on)]
        charts.append(
            Chart("bar", "Columns that the attack changes", "column", "share of examples", bars)
        )
        cheapest = np.argsort(within.table["cost"].to_numpy(), kind="stable")
        # Examples from across the range of costs, and not only the most alarming.
        shown = np.unique(cheapest[np.linspace(0, len(cheapest) - 1, 5).astype(int)])
        evidence.append(context.changed_cells(within.rows.iloc[shown], within.examples.iloc[shown]))
    lines = tuple((name, int(members.sum())) for name, members in counts.items())
    return Outcome(
        summary=summary,
        measure="Flagged test rows unflagged by a change of at most one typical deviation",
        estimate=rate(broken),
        control_name="A random allowed change of that size, for context",
        control=rate(lucky),
        effect=rate(broken),
        rule="The effect is the share of rows that get through, whatever a random change does.",
        at_most=float((broken | unfinished).mean()) if unfinished.any() else None,
        charts=charts,
        evidence=[*evidence, Table("The flagged rows that were tried", ("result", "rows"), lines)],
        notes=notes,
        proved_safe=bool(found.proved_safe().all()),
    )
