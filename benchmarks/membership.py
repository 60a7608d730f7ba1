"""Membership inference on a random forest and on model B, beside ART's attacks."""

from dataclasses import replace

import numpy as np
import pandas as pd
from art.attacks.inference.membership_inference import (
    MembershipInferenceBlackBox,
    MembershipInferenceBlackBoxRuleBased,
)
from sklearn.ensemble import RandomForestClassifier

import redtab as rt
from benchmarks import reference
from benchmarks.theft import SEEDS, for_art, spread
from redtab.attacks.privacy.ranking import Ranking

ROWS = 4_500


def art_scores(model, domain, candidates, seed):
    """Each of ART's attacks on our candidates, trained on known members and non-members."""

    def arrays(rows):
        return rows[domain.features].to_numpy(float), domain.labels(rows).astype(int)

    np.random.seed(seed)  # ART's attack models draw from NumPy's global generator.
    places, size, victim = candidates.places, len(domain.train), for_art(model, domain)
    members = domain.train.drop(domain.train.index[places[places < size]])
    others = domain.test.drop(domain.test.index[places[places >= size] - size])
    known = (*arrays(members.sample(len(others), random_state=seed)), *arrays(others))
    rule = MembershipInferenceBlackBoxRuleBased(victim)
    yield "rule-based", rule.infer(*arrays(candidates.rows)).astype(float)
    for kind in ("rf", "gb", "lr", "knn"):
        attack = MembershipInferenceBlackBox(victim, attack_model_type=kind)
        attack.fit(*known)
        yield kind, attack.infer(*arrays(candidates.rows), probabilities=True)[:, -1]


def line(victim, attack, rankings, leaks=""):
    found = (spread([r.true_positives(rate).value for r in rankings]) for rate in (0.01, 0.001))
    return victim, attack, *found, spread([r.auc.value for r in rankings], ".3f"), leaks


def lines(victim, model, domain):
    ours, theirs, controls = [], {}, []
    for seed in SEEDS:
        known = rt.attacks.train_references(model, domain, rows=ROWS, seed=seed)
        ours.append(rt.attacks.infer_membership(model, domain, references=known, seed=seed))
        for name, scores in art_scores(model, domain, known.candidates, seed):
            theirs.setdefault(name, []).append(Ranking.of(scores, known.candidates.member, seed))
        unseen = domain.test.sample(frac=1, random_state=seed)
        strangers = replace(domain, train=unseen[:ROWS], test=unseen[ROWS:])
        options = {"rows": ROWS, "references": 4, "seed": seed}
        controls.append(rt.attacks.infer_membership(model, strangers, **options))

    def leaks(results):
        return f"{sum(result.leak for result in results)} of {len(results)}"

    best = max(theirs, key=lambda name: sum(r.true_positives(0.01).value for r in theirs[name]))
    yield line(victim, f"ART's best ({best})", theirs[best])
    yield line(victim, "loss threshold", [found.rankings["loss threshold"] for found in ours])
    yield line(victim, "calibrated", [found.rankings["calibrated"] for found in ours], leaks(ours))
    blank = [found.rankings["calibrated"] for found in controls]
    yield line(victim, "calibrated, on rows it never saw", blank, leaks(controls))


def run():
    domain = reference.domain()
    forest = RandomForestClassifier(50, random_state=0)
    forest.fit(domain.train[domain.features], domain.labels(domain.train).astype(int))
    table = [*lines("forest", forest, domain), *lines("B", reference.model("b"), domain)]
    columns = ["Model", "Attack", "Found at 1%", "Found at 0.1%", "AUC", "Leak reported"]
    return pd.DataFrame(table, columns=columns)
