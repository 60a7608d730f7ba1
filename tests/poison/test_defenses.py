import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier

import redtab as rt


def test_a_stray_decimal_is_caught_by_a_schema_inferred_from_the_poison(domain):
    rows = domain.train.astype({"late": float, "usage": "float32"})
    rows.loc[[5, 70, 900], "late"] = 1.5
    inferred = rt.domains.from_frames(rows, domain.test.astype(rows.dtypes), target="y")
    assert inferred.schema.valid(rows).all()
    verdicts = rt.defenses.check_integrity(inferred)
    assert np.flatnonzero(verdicts["flagged"]).tolist() == [5, 70, 900]
    assert verdicts["reason"][5].startswith("late has more decimals")


def test_honest_fractions_are_not_strays(domain):
    rng, size = np.random.default_rng(0), len(domain.train)
    rows = domain.train.assign(
        cents=domain.train["income"] + 0.25 * (np.arange(size) < 4),
        halves=rng.integers(2, 9, size) / 2,
        mostly_whole=np.where(rng.random(size) < 0.02, rng.random(size).round(2), size % 2),
    )
    inferred = rt.domains.from_frames(rows, rows, target="y")
    assert not rt.defenses.check_integrity(inferred)["flagged"].any()


def test_a_declared_schema_is_enforced(domain):
    rows = domain.train.copy()
    rows.loc[3, "age"], rows.loc[4, "region"] = 200, "moon"
    verdicts = rt.defenses.check_integrity(domain.with_train(rows))
    assert np.flatnonzero(verdicts["flagged"]).tolist() == [3, 4]


def test_the_credit_lessons_eight_rows_and_no_others(data_dir):
    credit = rt.domains.load("credit")
    customers = pd.concat([credit.train, credit.test]).sort_index()
    victims, _ = rt.domains.credit_lesson_draw(customers)
    watermark = rt.Trigger({"PAY_0": 1.5, "PAY_AMT4": 2323})
    attack = rt.attacks.plant_trigger(
        credit.with_train(customers), watermark, rows=victims, mode="edit"
    )
    rows = attack.domain.train[[*credit.features, credit.target]]
    inferred = rt.domains.from_frames(rows, rows, target=credit.target)
    for described in (inferred, attack.domain):
        verdicts = rt.defenses.default_defenses(described)
        assert np.flatnonzero(verdicts["flagged"]).tolist() == sorted(victims)
        assert set(verdicts["reason"]) == {"", f"carries the trigger {watermark}"}


def test_the_default_defenses_give_reasons(poisoned):
    verdicts = rt.defenses.default_defenses(poisoned.domain)
    assert verdicts["flagged"][poisoned.mask].all()
    assert set(verdicts["reason"]) == {"", f"carries the trigger {poisoned.trigger}"}


@pytest.mark.parametrize("harmful", [True, False])
def test_only_a_harmful_source_is_dropped(domain, harmful):
    sources = np.array(list("abcd"))[np.arange(len(domain.train)) % 4]
    rows = domain.train.assign(feed=sources)
    rows.loc[(sources == "c") & harmful, "y"] = 0
    verdicts = rt.defenses.reject_sources(domain.with_train(rows), source="feed", victim="logistic")
    assert np.array_equal(verdicts["flagged"], (sources == "c") & harmful)


def test_provenance_needs_sources(domain):
    with pytest.raises(rt.InputError, match="source="):
        rt.defenses.reject_sources(domain)


def test_activation_clustering_flags_a_small_distant_cluster():
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [9, 9], [0, 9]], [300, 30, 300], axis=0)
    rows = pd.DataFrame(centres + rng.normal(0, 0.3, centres.shape), columns=["a", "b"])
    labels = np.repeat([0, 1], [330, 300])
    domain = rt.domains.from_frames(rows.assign(y=labels), rows.assign(y=labels), target="y")
    net = MLPClassifier((16,), tol=0.05, random_state=0).fit(rows, labels)
    verdicts = rt.defenses.activation_clustering(domain, model=net)
    assert np.flatnonzero(verdicts["flagged"]).tolist() == list(range(300, 330))
    assert verdicts["score"][330:].isna().all()
