"""Exact search and ICE on the reference problem, beside the best other tool. Timed."""

import os
from functools import partial

import numpy as np
import pandas as pd
from sklearn.inspection import partial_dependence

import redtab as rt
from benchmarks import evasion_peers, reference

SLOW_ROWS = 5


def search(name, cost, count=100):
    """The table of results, and the CPU seconds per row of a whole call."""
    model, rows = reference.model(name), reference.flagged_rows(name, count)
    work = partial(rt.attacks.evade, model, reference.domain(), rows, cost=cost, scale="range")
    found, seconds = reference.timed(work, repeats=3)
    return found.table, seconds / len(rows)


def line(work, ours, peer, seconds=None, peer_seconds=None):
    ratio = f"{peer_seconds / seconds:,.1f}" if peer_seconds else ""
    return {"Work": work, "redtab": ours, "Peer": peer, "Times as fast": ratio}


def described(table, seconds):
    return f"{(table['status'] == 'optimal').sum()} proved, {1000 * seconds:.2f} ms a row"


def beside_veritas(name):
    import veritas

    table, seconds = search(name, "linf")
    rows = reference.flagged_rows(name).to_numpy(dtype=float)
    trees = veritas.get_addtree(reference.model(name), silent=True)
    proved, total = reference.timed(partial(evasion_peers.veritas_proofs, trees, rows))
    peer = f"Veritas: {proved} proved, {1000 * total / len(rows):.1f} ms a row"
    work = f"Optimal L∞, model {name.upper()}"
    return line(work, described(table, seconds), peer, seconds, total / len(rows))


def beside_highs(cost):
    table, seconds = search("a", cost)
    rows = reference.flagged_rows("a", SLOW_ROWS).to_numpy(dtype=float)
    costs, total = reference.timed(
        partial(evasion_peers.highs_costs, reference.model("a"), rows, cost)
    )
    agree = np.isclose(costs, table["cost"][:SLOW_ROWS], rtol=1e-4).sum()
    peer = f"HiGHS: {total / len(rows):.2f} s a row on the first {len(rows)}; {agree} costs agree"
    work = f"Optimal {cost.upper()}, model A"
    return line(work, described(table, seconds), peer, seconds, total / len(rows))


def beside_ocean(python):
    table, seconds = search("a", "l1")
    rows = reference.flagged_rows("a", SLOW_ROWS)
    proved, each = evasion_peers.ocean_seconds(python, reference.model("a"), rows)
    peer = f"OCEAN (CP-SAT): {each:.2f} s a row on the first {len(rows)}; {proved} proved"
    return line("Optimal L1, model A", described(table, seconds), peer, seconds, each)


def beside_scikit_learn(name):
    domain, model = reference.domain(), reference.model(name)
    rows = domain.train[domain.features][:10_000].astype(float)
    grids = {n: np.linspace(*rows.iloc[:, n].agg(["min", "max"]), 20) for n in range(0, 19, 2)}

    def ours():
        return [rt.attacks.ice(model, rows, rows.columns[n], grid) for n, grid in grids.items()]

    def theirs():
        options = {"custom_values": grids, "method": "brute", "kind": "individual"}
        return [partial_dependence(model, rows.to_numpy(), [n], **options) for n in grids]

    (curves, seconds), (expected, peer_seconds) = (
        reference.timed(ours, 3),
        reference.timed(theirs, 2),
    )
    np.testing.assert_allclose(curves, [part["individual"][0] for part in expected], atol=1e-5)
    work = f"ICE: 10 features, 10,000 rows, 20 points, model {name.upper()}"
    peer = f"scikit-learn: {peer_seconds:.2f} s"
    return line(work, f"{seconds:.3f} s", peer, seconds, peer_seconds)


def run():
    lines = [
        beside_veritas("a"),
        beside_veritas("b"),
        beside_highs("l1"),
        beside_highs("l0"),
        *map(beside_ocean, filter(None, [os.environ.get("REDTAB_OCEAN_PYTHON")])),
        line("Optimal L1, model B", described(*search("b", "l1")), "none"),
        beside_scikit_learn("a"),
        beside_scikit_learn("b"),
    ]
    return pd.DataFrame(lines)
