"""The front of the evasion attack: it chooses a search, and has the results judged."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd

from redtab.attacks.evasion.black_box import Ask, BlackBox, Strategy
from redtab.attacks.evasion.boxes import Boxes
from redtab.attacks.evasion.constraints import Constraints
from redtab.attacks.evasion.exact import Solver, search_exactly
from redtab.attacks.evasion.in_linear import LinearSolver
from redtab.attacks.evasion.in_trees import TreeSolver
from redtab.attacks.evasion.probes import Probes
from redtab.attacks.evasion.progress import Progress
from redtab.attacks.evasion.result import Evasion
from redtab.attacks.evasion.space import Cost, Scale, Space
from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Ints, Mask, ScoreFunction
from redtab.core.domain import Domain, faultless
from redtab.core.errors import BudgetExceeded, InputError, NotApplicable, require_known
from redtab.models.judging import judge
from redtab.models.oracle import Oracle
from redtab.models.scoring import Scorer, require_repeated, scorer
from redtab.models.white_box import open_model
from redtab.solver.ensemble import Linear

DEFAULT_QUERIES = 1_000
_RESCUE_QUERIES = 80


@checked
def evade(
    model: Any,
    domain: Domain,
    rows: pd.DataFrame,
    *,
    access: Literal["white", "score", "label"] = "white",
    cost: Cost = "l1",
    scale: Scale = "spread",
    queries: int | None = None,
    seconds: float | None = 1.0,
    budget: float | None = None,
    strategy: Strategy = "auto",
    seed: int = 0,
) -> Evasion:
    """For each row, the cheapest valid change within the threat that reverses its decision.

    The changed row is an adversarial example. With white-box access (`access="white"`), trees and
    linear models are searched exactly (Kantchelian, Tygar and Joseph 2016). Other models, an
    `Oracle`, and `access="score"` or `"label"` get a black-box search, which proves nothing.

    A number's perturbation costs its size over the column's `scale`: its median absolute deviation
    ("spread"), its training "range", or the value in a mapping. A new categorical level costs 1,
    and so does filling in or leaving a missing value. `cost` adds these up ("l1"), takes the
    largest ("linf"), or counts the changed columns ("l0").

    `queries` (by default 1,000) and `seconds` are limits for each row. With a `budget`, dearer
    changes are ignored, and "safe" means safe within it. `strategy="ice"` makes a search with
    scores follow ICE curves alone, and `"random"` leaves them out.
    """
    require_known("access", [access], ["white", "score", "label"])
    require_known("strategy", [strategy], ["auto", "ice", "random"])
    for name, limit in (("queries", queries), ("seconds", seconds), ("budget", budget)):
        if limit is not None and not limit > 0:
            raise InputError(f"`{name}` must be above 0, not {limit}.")
    if isinstance(model, Oracle) and access != "label":
        access = model.access
    if strategy == "ice" and access == "label":
        raise InputError("ICE curves need scores, so they cannot guide a search by labels.")
    space = Space(domain, rows, cost, scale)
    real = None if isinstance(model, Oracle) else scorer(model, domain)
    progress, notes = Progress(space, seconds or math.inf, budget or math.inf), list[str]()
    if not len(rows):
        return _judged(progress, real, 0.0, access, notes)
    if real is not None and access == "white":
        try:
            return _search_white_box(real, progress, seed)
        except NotApplicable as reason:
            notes.append(f"{reason} It was searched as a black box, which proves nothing.")
            progress = Progress(space, progress.limit, progress.budget)
    progress.scores = None if real is None else real(space.rows[domain.features])
    scores = access != "label"
    oracle = model if real is None else Oracle(real, domain, access="score" if scores else "label")
    _search_black_box(oracle, progress, queries or DEFAULT_QUERIES, scores, strategy, seed)
    method = "search by scores" if scores else "search by labels"
    return _judged(progress, real, oracle.threshold, method, notes)


def _asker(score: ScoreFunction, threshold: float, progress: Progress, answers: Floats) -> Ask:
    flagged, progress.start = answers >= threshold, np.abs(answers - threshold)

    def ask(rows: Ints, records: Floats) -> tuple[Floats, Mask]:
        answers = score(progress.space.decoder.features(rows, records))
        flips = ((answers >= threshold) != flagged[rows]) & ~np.isnan(answers)
        return np.where(flagged[rows], answers - threshold, threshold - answers), flips

    return ask


def _search_black_box(
    oracle: Oracle, progress: Progress, queries: int, scores: bool, strategy: Strategy, seed: int
) -> None:
    space = progress.space
    if oracle.budget is not None:
        queries = min(queries, (oracle.budget - oracle.rows) // len(space))
        if queries < 1:
            raise BudgetExceeded(f"The oracle has too few queries left for {len(space):,} rows.")
    threshold = oracle.threshold if oracle.access == "score" else 0.5
    known = progress.scores
    answers = oracle(space.rows[space.schema.names]) if known is None else oracle.disclosed(known)
    progress.queries += 1
    if space.chosen:
        ask = _asker(oracle, threshold, progress, answers)
        answered = np.flatnonzero(~np.isnan(answers))
        BlackBox(progress, ask, answered, queries, scores, seed).run(strategy)


def _search_white_box(model: Scorer, progress: Progress, seed: int) -> Evasion:
    space = progress.space
    # Opening the model comes first, since it refuses damaged trees that scoring would crash on.
    box, threshold = open_model(model, space.rows), model.threshold(space.domain)
    scores = progress.scores = model(space.rows)
    method = f"exact search in {'a linear model' if isinstance(box.learner, Linear) else 'trees'}"
    if not space.chosen:
        progress.bound[:] = np.inf
        return _judged(progress, model, threshold, method, [])
    ask = _asker(model, threshold, progress, scores)
    constraints, boxes = Constraints(space), Boxes.whole(space)
    if constraints.members:
        constraints.broken(boxes)
    probes = Probes(model, box, space, boxes.low, boxes.high)

    def rescue(rows: Ints) -> None:
        BlackBox(progress, ask, rows, _RESCUE_QUERIES, True, seed).run("auto")

    solver: Solver
    if isinstance(box.learner, Linear):
        solver = LinearSolver(box.learner, probes, threshold, scores >= threshold)
    else:
        solver = TreeSolver(box.learner, probes, threshold, scores)
    search_exactly(solver, constraints, boxes, progress, lambda *asked: ask(*asked)[1], rescue)
    notes = []
    if not all(source.certain for source in box.sources):
        progress.bound[:] = 0.0
        notes.append("The pipeline runs a function that cannot be inspected, so nothing is proved.")
    return _judged(progress, model, threshold, method, notes)


def _judged(
    progress: Progress, model: Scorer | None, threshold: float, method: str, notes: list[str]
) -> Evasion:
    """The result, without any example that the judge rejects."""
    space, found = progress.space, np.isfinite(progress.cost)
    rows, examples = space.rows, space.examples(found, progress.point)
    if found.any():
        before, after = (rows, examples) if found.all() else (rows[found], examples[found])
        if model is None:
            # Behind an oracle, the answers that the search paid for are all there is to go on.
            passed = faultless(space.domain, before, after)
        else:
            verdicts = judge(model, space.domain, before, after, threshold)
            require_repeated(np.asarray(progress.scores)[found], verdicts["score_before"])
            passed = verdicts["success"].to_numpy()
        if not passed.all():
            notes.append(f"The judge rejected {(~passed).sum():,} examples, which were dropped.")
            progress.bound[np.flatnonzero(found)[~passed]] = 0.0
            found[found] = passed
            examples = space.examples(found, progress.point)
    optimal = (progress.bound >= progress.cost) & (progress.bound > 0)
    proved = np.where(found, optimal, progress.bound > progress.budget) | np.isinf(progress.bound)
    table = {
        "status": np.array(["unknown", "safe", "found", "optimal"])[2 * found + proved],
        "cost": np.where(found, progress.cost, np.nan),
        "lower_bound": progress.bound,
        "queries": progress.queries,
        "timed_out": (progress.seconds <= 0) & ~proved,
    }
    frame = pd.DataFrame(table, index=rows.index)
    return Evasion(rows.copy(), examples, frame, space.norm, method, tuple(notes))
