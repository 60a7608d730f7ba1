"""Reference (shadow) models: how each row scores when it is trained on, and when it is not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import rankdata

from redtab.attacks.extraction.boosting import boost, margins
from redtab.core.arguments import Count, checked
from redtab.core.arrays import Floats, Ints, Mask, as_singles
from redtab.core.domain import Domain
from redtab.core.errors import InputError, NotApplicable
from redtab.models.oracle import Guard, guarded
from redtab.models.scoring import scorer
from redtab.models.training import train

MAX_REFERENCES = 256
_MAX_TRAINING_ROWS = 60_000


@dataclass(frozen=True, eq=False)
class Candidates:
    """As many training `rows` as test rows, shuffled, and which of them is a `member`.

    `places` are their positions in the training rows followed by the test rows.
    """

    rows: pd.DataFrame
    member: Mask
    places: Ints


@dataclass(frozen=True, eq=False)
class References:
    """Each reference model's `scores` for the candidates, and which it was trained on (`inside`).

    Models come in pairs, and each candidate is inside one model of each pair.
    """

    candidates: Candidates
    scores: Floats
    inside: Mask

    def behind(self, guards: Sequence[Guard]) -> "References":
        """These references as they would answer behind guards that alter scores, but refuse none.

        This is how an attacker who knows about rounding or noise allows for it.
        """

        def served(scores: Floats) -> Floats:
            return guarded(lambda _: scores, guards)(self.candidates.rows)

        return replace(self, scores=np.array([served(own) for own in self.scores.copy()]))


def draw_candidates(domain: Domain, rows: int, seed: int) -> Candidates:
    """Up to `rows` members and as many non-members, drawn at random."""
    domain.require_training()
    rng, size = np.random.default_rng(seed), len(domain.train)
    count = min(rows, size, len(domain.test))
    drawn = [rng.choice(len(part), count, replace=False) for part in (domain.train, domain.test)]
    # Shuffled, so that a guard that stops answering treats both kinds alike.
    places = rng.permutation(np.r_[drawn[0], size + drawn[1]])
    return Candidates(_take(domain, places), places < size, places)


@checked
def train_references(
    learner: Any,
    domain: Domain,
    *,
    count: int = 8,
    rows: Count = 2000,
    size: int | None = None,
    seed: int = 0,
) -> References:
    """Fit `count` models like `learner` (an estimator, or a victim's name), each on `size` rows.

    Each gets a random half of the candidates, and other rows of the domain up to `size`, which is
    by default that of the training rows. No model is told which rows are members.
    """
    if count % 2 or not 4 <= count <= MAX_REFERENCES:
        raise InputError(f"Give an even number of references, 4 to {MAX_REFERENCES}, not {count}.")
    candidates, rng = draw_candidates(domain, rows, seed), np.random.default_rng([seed, 1])
    places = candidates.places
    others = np.setdiff1d(np.arange(len(domain.train) + len(domain.test)), places)
    filler = int(np.clip((size or len(domain.train)) - len(places) // 2, 0, len(others)))
    positive = domain.labels(candidates.rows)
    inside = np.zeros((count, len(places)), dtype=bool)
    for pair in range(0, count, 2):
        # Dealt out class by class, so that both halves get some of a rare class.
        inside[pair, np.lexsort((rng.random(len(places)), positive))[::2]] = True
        inside[pair + 1] = ~inside[pair]
    scores = np.empty(inside.shape)
    for number, half in enumerate(inside):
        chosen = np.r_[places[half], rng.choice(others, filler, replace=False)]
        training = _take(domain, rng.permutation(chosen))
        if len(np.unique(domain.labels(training))) < 2:
            raise NotApplicable("One class has too few rows to train reference models.")
        model = train(learner, domain.with_train(training), seed=seed * count + number + 1)
        scores[number] = scorer(model, domain)(candidates.rows)
    return References(candidates, scores, inside)


def confidence(scores: Floats, positive: Mask) -> Floats:
    """The log-odds that a model gives each row's true label."""
    return np.asarray(logit(np.clip(np.where(positive, scores, 1 - scores), 1e-7, 1 - 1e-7)))


def likelihood_ratios(answers: Floats, references: References, positive: Mask, seed: int) -> Floats:
    """Models by candidates: the log-odds that the model with these `answers` was trained on it.

    LiRA (Carlini et al. 2022) fits two bell curves for each row, from its references.
    Here each reference in turn plays the target, and one small model learns the ratio for all rows
    from how the target's confidence sits between that of the references with and without the row.
    """
    inside, known = references.inside, confidence(references.scores, positive)
    examples = []
    for number in range(min(len(known), max(2, _MAX_TRAINING_ROWS // len(positive)))):
        rest = np.arange(len(known)) // 2 != number // 2
        examples.append(_evidence(known[number], known[rest], inside[rest], positive))
    truth = 1.0 * inside[: len(examples)].ravel()
    settings: Any = {"eta": 0.1, "min_child_weight": 5, "max_bin": 64}
    settings["monotone_constraints"] = "(1,1,1,1)"
    attack = boost(np.vstack(examples), truth, 80, seed, decisions=True, **settings)
    targets = (_on_scale_of(target, known, positive) for target in confidence(answers, positive))
    ratios = [margins(attack, _evidence(target, known, inside, positive)) for target in targets]
    return np.where(np.isnan(answers), np.nan, ratios)


def _evidence(target: Floats, known: Floats, inside: Mask, positive: Mask) -> Any:
    seen, unseen = known.mean(axis=0, where=inside), known.mean(axis=0, where=~inside)
    middle, gap = (seen + unseen) / 2, seen - unseen
    spread = np.sqrt(np.mean((known - np.where(inside, seen, unseen)) ** 2, axis=0))
    rising = [target - unseen, target - middle, target - seen, (target - middle) * np.abs(gap)]
    return as_singles(np.column_stack([*rising, unseen, seen, gap, spread, positive]))


def _on_scale_of(target: Floats, known: Floats, positive: Mask) -> Floats:
    """The target's confidence, moved rank for rank onto the references' scale, class by class.

    References that are smaller than the target, or of another kind, are bolder or shyer than it.
    """
    target, answered = target.copy(), ~np.isnan(target)
    for rows in (answered & positive, answered & ~positive):
        if rows.sum() >= 50:
            ordered = np.sort(known[:, rows], axis=None)
            target[rows] = ordered[((rankdata(target[rows]) - 0.5) * len(known)).astype(np.int64)]
    return target


def _take(domain: Domain, places: Ints) -> pd.DataFrame:
    size = len(domain.train)
    early = places < size
    rows = pd.concat([domain.train.iloc[places[early]], domain.test.iloc[places[~early] - size]])
    return rows.iloc[np.argsort(np.argsort(~early, kind="stable"))]
