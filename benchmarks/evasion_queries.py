"""How near black-box searches come to the optimum on the reference problem's model A."""

import numpy as np
import pandas as pd

import redtab as rt
from benchmarks import evasion_peers, reference

SEEDS = range(3)
NAMES = {"label": "decisions", "score": "scores", "l1": "L1", "linf": "L∞"}
SEARCHES = [
    ("label", "linf", 750),
    ("score", "linf", 300),
    ("label", "l1", 750),
    ("score", "l1", 300),
]


def line(search, queries, ratios):
    """`ratios` has one row for each seed. A row without an example has an infinite ratio."""
    medians = np.median(ratios, axis=1)
    return {
        "Search": search,
        "Queries a row": f"{queries:,.0f}",
        "Median cost over the optimum, by seed": ", ".join(f"{median:.3f}" for median in medians),
        "90th percentile": f"{np.quantile(ratios, 0.9, method='higher'):.2f}",
    }


def run():
    model, domain, rows = reference.model("a"), reference.domain(), reference.flagged_rows("a")

    def search(cost, **options):
        return rt.attacks.evade(
            model, domain, rows, cost=cost, scale="range", seconds=None, **options
        ).table

    lines, optimum = [], {cost: search(cost)["cost"].to_numpy() for cost in ("linf", "l1")}
    for access, cost, queries in SEARCHES:
        tables = [search(cost, access=access, queries=queries, seed=seed) for seed in SEEDS]
        ratios = [table["cost"].fillna(np.inf) / optimum[cost] for table in tables]
        name = f"redtab, {NAMES[access]}, {NAMES[cost]}"
        lines.append(line(name, tables[0]["queries"].mean(), ratios))
    low, high = evasion_peers.limits()
    for name in evasion_peers.ART_ATTACKS:
        examples, queries = evasion_peers.art_by_decisions(name, model, rows.to_numpy(dtype=float))
        costs = (np.abs(examples - rows.to_numpy()) / (high - low)).max(axis=1)
        costs[model.predict_proba(examples)[:, 1] >= 0.5] = np.inf
        title = f"ART's {name} with rounding, decisions, L∞"
        lines.append(line(title, queries, [costs / optimum["linf"]]))
    return pd.DataFrame(lines)
