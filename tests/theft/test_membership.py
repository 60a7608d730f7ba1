from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

import redtab as rt
from redtab.attacks.privacy.ranking import Ranking


@pytest.fixture(scope="module")
def references(forest, domain):
    return rt.attacks.train_references(forest, domain, count=4, rows=1500)


def test_the_calibrated_attack_finds_far_more_than_the_loss(forest, domain, references):
    found = rt.attacks.infer_membership(forest, domain, references=references)
    loss, calibrated = (found.true_positives(0.01, name) for name in found.rankings)
    assert found.leak and calibrated.low > 2 * loss.high
    exposed = found.most_exposed(5)
    assert exposed["row"].isin(domain.train.index).all() and exposed["non-members above"].max() < 3
    assert found.chart().log_x and found.chart().log_y


def test_each_candidate_is_inside_half_the_references_whether_a_member_or_not(references, domain):
    assert (references.inside.sum(axis=0) == 2).all()
    rows, member, places = vars(references.candidates).values()
    assert rows[member].equals(domain.train.iloc[places[member]])
    assert rows[~member].equals(domain.test.iloc[places[~member] - len(domain.train)])


def test_rates_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    member = rng.random(5000) < 0.5
    scores = rng.normal(size=5000) + member
    ranking, (false, true, _) = Ranking.of(scores, member), roc_curve(member, scores)
    assert ranking.auc.value == pytest.approx(roc_auc_score(member, scores))
    for limit in (0, 0.001, 0.01, 0.5, 1):
        assert ranking.true_positives(limit).value == pytest.approx(true[false <= limit].max())


def test_chance_rankings_seldom_show_a_lead():
    rng, member = np.random.default_rng(0), np.arange(2000) < 1000
    # Few distinct scores, with members first: ties must not favour them.
    runs = [Ranking.of(rng.integers(3, size=2000) * 1.0, member, seed) for seed in range(300)]
    assert np.mean([run.lead(0.01).above_zero for run in runs]) <= 0.04
    assert np.mean([run.auc.low > 0.5 for run in runs]) <= 0.05


def test_no_leak_on_rows_that_the_model_never_saw(forest, domain, make_rows):
    for seed in range(4):
        strangers = replace(domain, train=make_rows(600, 10 + seed), test=make_rows(600, 20 + seed))
        found = rt.attacks.infer_membership(forest, strangers, references=4, seed=seed)
        assert not found.leak and not found.drift


def test_one_query_per_row_through_the_oracle(spy, domain):
    oracle = rt.Oracle(spy, domain, budget=301)
    found = rt.attacks.infer_membership(oracle, domain, references=4)
    assert len(spy.rows) == oracle.rows == found.queries == 300
    assert list(spy.rows) == domain.features and not found.leak


@pytest.mark.parametrize("change", ["declared", "features", "meaning"])
def test_drift_is_not_called_a_leak(change, model, domain):
    test = domain.test
    drifted = {
        "declared": lambda: replace(domain, split="time"),
        "features": lambda: replace(domain, test=test[test["late"] > 0]),
        "meaning": lambda: replace(domain, test=test.assign(y=test["y"].to_numpy()[::-1])),
    }[change]()
    found = rt.attacks.infer_membership(model, drifted, references=4, rows=1000)
    assert "drift" in found.drift and not found.leak and "no leak" in str(found)
    if change == "meaning":
        assert found.rankings["loss threshold"].auc.low > 0.55  # Only the control excuses this.


def test_an_awkward_table(awkward):
    score, domain = awkward
    assert not rt.attacks.infer_membership(score, domain, references=4).leak
    for column in ("grade", "small"):
        assert rt.attacks.infer_attribute(score, domain, column, rows=300).effect.above_zero


def test_five_positives(domain, model):
    def few(rows):
        return rows[(rows["y"] == 0) | (rows["y"].cumsum() <= 5)][:300]

    rare = replace(domain, train=few(domain.train), test=few(domain.test))
    assert rt.attacks.infer_membership(model, rare, references=4).true_positives().total == 300


def test_a_column_that_the_model_reads_is_given_away(spy, domain):
    oracle = rt.Oracle(spy, domain)
    found = rt.attacks.infer_attribute(oracle, domain, "home", rows=600)
    # The score tells renters from the rest, and leaves a coin toss between the other two.
    assert found.accuracy.low < 2 / 3 < found.accuracy.high and found.control.high < 0.5
    assert len(spy.rows) == oracle.rows == found.queries == 600 * 4
    assert domain.schema.valid(spy.rows).all()


def test_a_column_that_the_model_ignores_is_not(model, domain):
    assert rt.attacks.infer_attribute(model, domain, "age", rows=500).effect.value == 0
    unread = domain.select(["income", "ratio", "late", "home"])
    found = rt.attacks.infer_attribute(model, replace(unread, sensitive="age"), rows=500)
    assert not found.effect.above_zero


def test_attribute_inference_stops_at_the_budget(spy, domain):
    with pytest.raises(rt.BudgetExceeded):
        rt.attacks.infer_attribute(rt.Oracle(spy, domain, budget=250), domain, "home", rows=100)
    assert len(spy.rows) <= 250


@pytest.mark.parametrize("options", [{"rows": 0}, {"references": 3}, {"references": 10**6}])
def test_bad_input(options, model, domain):
    with pytest.raises(rt.InputError):
        rt.attacks.infer_membership(model, domain, **options)


@pytest.mark.parametrize("column", [None, "y", "hom"])
def test_a_bad_column(column, model, domain):
    with pytest.raises(rt.InputError):
        rt.attacks.infer_attribute(model, domain, column)


def test_the_interval_of_the_members_found_covers_the_truth():
    rng, member = np.random.default_rng(0), np.arange(2000) < 1000
    truth = stats.norm.sf(stats.norm.isf(0.01) - 1)
    rankings = (Ranking.of(rng.normal(size=2000) + member, member) for _ in range(400))
    found = [ranking.true_positives(0.01) for ranking in rankings]
    assert 0.93 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.99
