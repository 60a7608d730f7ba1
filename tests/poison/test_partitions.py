import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

import redtab as rt
from redtab.defenses.training.partitions import _hashes


class Nearest(ClassifierMixin, BaseEstimator):
    """One neighbour: a learner that a single row can turn completely, and that is quick to fit."""

    def fit(self, rows, labels):
        self.x_, self.y_ = np.asarray(rows)[:, 0], np.asarray(labels)
        self.classes_, self.n_features_in_ = np.array([0, 1]), 1
        return self

    def predict_proba(self, rows):
        distances = np.abs(np.asarray(rows)[:, :1] - self.x_)
        to_negative, to_positive = (distances[:, self.y_ == c].min(axis=1) for c in (0, 1))
        positive = 0.5 + (to_negative - to_positive) / 100 + np.asarray(rows)[:, 0] / 1000
        return np.column_stack([1 - positive, positive])


def table(values):
    return pd.DataFrame({"x": np.array(values, dtype=float), "y": (np.array(values) >= 20) * 1})


def fit(domain, partitions):
    victim = Nearest().fit(domain.train[["x"]], domain.train["y"])
    return rt.defenses.partition_ensemble(domain, partitions=partitions, victim=victim)


RULES = [{"threshold": 0.5}, {"threshold": 0.2}, {"alerts": 2}, {"false_positive_rate": 0.34}]


@pytest.mark.parametrize("rule", RULES)
def test_the_certificate_holds_against_every_single_poisoning(rule):
    train, test = table(np.arange(1, 40, 1.5)), table([0, 10, 19.5, 20.5, 30, 40])
    domain = rt.domains.from_frames(train, test, target="y", **rule)
    certificate = fit(domain, 5).certify(test)
    safe = certificate["withstands"] >= 1
    poisonings = [train.drop(index=row) for row in train.index]
    poisonings += [train.assign(y=train["y"] ^ (train.index == row)) for row in train.index]
    poisonings += [pd.concat([train, table([x]).assign(y=y)]) for x in test["x"] for y in (0, 1)]
    turned = np.zeros(len(test), dtype=bool)
    for rows in poisonings:
        after = rt.models.assess(fit(domain.with_train(rows), 5), domain).flagged
        turned |= after != certificate["flagged"].to_numpy()
    assert safe.any() and not turned[safe].any()


@pytest.mark.parametrize("rule", RULES)
def test_the_certificate_holds_whatever_two_voters_become(rule):
    test = table([0, 19.5, 30, 40])
    domain = rt.domains.from_frames(table(np.arange(0, 40, 0.5)), test, target="y", **rule)
    ensemble = fit(domain, 9)
    certificate = ensemble.certify(test)
    safe = (certificate["withstands"] >= 2).to_numpy()
    polled = [(score(test), limit) for score, limit in ensemble._voters]
    voters = [(lambda _, scores=scores: scores, limit) for scores, limit in polled]
    assert safe.any()
    answers = [np.array(answer) for answer in itertools.product([0.0, 1.0], repeat=len(test))]
    for pair, answer in itertools.product(itertools.combinations(range(9), 2), answers):
        turned = [(lambda _, a=answer: a, 0.5) if n in pair else v for n, v in enumerate(voters)]
        scores = rt.defenses.PartitionEnsemble(turned, domain)(test)
        after = scores >= domain.decision.threshold(scores, domain.labels(test))
        assert np.array_equal(after[safe], certificate["flagged"][safe])


def test_a_unanimous_vote_withstands_just_under_half_of_the_voters():
    domain = rt.domains.from_frames(table(np.arange(0, 40, 0.2)), table([0, 40]), target="y")
    certificate = fit(domain, 7).certify(domain.test)
    assert certificate.to_numpy().tolist() == [[0, False, 3], [7, True, 3]]


def test_no_row_can_move_another_to_a_new_part(domain):
    stray = domain.train[:1].assign(late=1.5, region=None)
    widened = domain.with_train(pd.concat([domain.train, stray]))
    assert np.array_equal(_hashes(widened)[:-1], _hashes(domain))


def test_the_ensemble_is_a_model_and_ignores_row_order(domain):
    shuffled = domain.with_train(domain.train.sample(frac=1, random_state=0))
    first, second = (
        rt.defenses.partition_ensemble(d, partitions=3, n_estimators=10, subsample=0.5)
        for d in (domain, shuffled)
    )
    assert np.array_equal(first(domain.test), second(domain.test))
    assessed = rt.models.assess(first, domain)
    assert assessed.auc > 0.7
    assert np.array_equal(assessed.flagged, first.certify(domain.test)["flagged"])


@pytest.mark.parametrize("victim", ["logistic", "monotone"])
@pytest.mark.parametrize(
    "cells",
    [{"debt": -1}, {"debt": np.inf}, {"income": 10**9}, {"age": np.nan}, {"region": "moon"}],
    ids=str,
)
def test_an_added_row_changes_one_voter_though_it_shapes_the_schema(customers, victim, cells):
    rows = customers(900, 0)
    rows["debt"] = np.exp(np.random.default_rng(0).normal(3 + rows["y"], 1.5)).round()
    train, test = rows[:600], rows[600:]
    domains = [
        rt.domains.from_frames(part, test, target="y")
        for part in (train, pd.concat([train, train[:1].assign(**cells)]))
    ]
    assert domains[0].schema["debt"].skewed and domains[0].schema != domains[1].schema
    asked = pd.concat([test, test[:5].assign(debt=-1)])
    before, after = (
        [score(asked) for score, _ in ensemble._voters]
        for ensemble in (
            rt.defenses.partition_ensemble(domain, partitions=4, victim=victim)
            for domain in domains
        )
    )
    assert sum(not np.array_equal(a, b) for a, b in zip(before, after, strict=True)) == 1
