from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

import redtab as rt
from redtab.attacks.extraction.queries import QuerySampler
from redtab.attacks.extraction.surrogate import design_matrix
from redtab.models.encoding import encoder

THIEVES = {
    "schema": lambda domain: {},
    "guesses": lambda domain: {"guesses": {"income": stats.expon(0, 30_000)}},
    "pool": lambda domain: {"pool": domain.test[:800]},
    "decisions": lambda domain: {"pool": domain.test[:800], "access": "label"},
    "boosted": lambda domain: {"kind": "boosted"},
    "tree": lambda domain: {"kind": "tree", "depth": 6, "calls": 1},
}


@pytest.mark.parametrize("thief", THIEVES)
def test_a_thief_keeps_to_the_budget_the_oracle_and_valid_records(thief, spy, model, domain):
    options = THIEVES[thief](domain)
    oracle = rt.Oracle(spy, domain, budget=301, access=options.get("access", "score"))
    copy = rt.attacks.extract(oracle, domain, queries=5000, **options)
    scores = copy.predict_proba(domain.test)

    assert len(spy.rows) == oracle.rows == 301
    assert len(spy.batches) == oracle.calls == copy.calls == options.get("calls", 8)
    pd.testing.assert_frame_equal(spy.rows, copy.queries)
    assert domain.schema.valid(spy.rows).all() and not spy.rows.duplicated().any()
    assert scores.shape == (3000, 2) and np.allclose(scores.sum(axis=1), 1)
    assert rt.attacks.grade_copy(copy, model, domain).stolen > 0.6


@pytest.mark.parametrize("queries", [1, 7, 60])
def test_a_bare_model_is_asked_exactly_the_budget(queries, spy, domain):
    rt.attacks.extract(spy, domain, queries=queries).predict_proba(domain.test)
    assert len(spy.rows) == queries


def test_the_schema_alone_means_no_row_of_the_domain(model, domain, make_rows):
    other = replace(domain, train=make_rows(50, 8), test=make_rows(50, 9))
    first, second = (rt.attacks.extract(model, d, queries=100) for d in (domain, other))
    pd.testing.assert_frame_equal(first.queries, second.queries)


def test_no_row_that_judges_a_copy_helped_to_make_it(spy, make_spy, model, domain):
    # The pool has other labels, columns in another order, and other dtypes than the test rows.
    pool = domain.test[:1000].astype({"age": float}).iloc[:, ::-1].set_axis(range(5000, 6000))
    copy = rt.attacks.extract(spy, domain, queries=200, pool=pool)
    grader, mover = make_spy(model), make_spy(model)
    grade = rt.attacks.grade_copy(copy, grader, domain)
    rt.attacks.transfer_examples(copy, mover, domain, count=5)

    def records(rows):
        return set(rows[domain.features].itertuples(index=False))

    known = records(spy.rows) | records(pool)
    assert not known & records(grader.rows) and not known & records(mover.batches[0])
    assert (grade.left_out, grade.agreement.total) == (1000, 2000)
    with pytest.raises(rt.NotApplicable, match="seen every one"):
        rt.attacks.grade_copy(copy, model, domain, copy.queries)


def test_the_grade_matches_a_plain_count(model, domain):
    copy = rt.attacks.extract(model, domain, queries=40)
    grade = rt.attacks.grade_copy(copy, model, domain)
    real, copied = model(domain.test), copy.predict_proba(domain.test)[:, 1]
    assert 0 < grade.disagreement.count == ((real >= 0.5) != (copied >= 0.5)).sum()
    assert grade.control.count == max((real >= 0.5).sum(), (real < 0.5).sum())
    assert grade.r2 == pytest.approx(r2_score(real, copied))


def test_a_copy_of_decisions_learns_nothing_of_the_scores(model, domain):
    def bolder(rows):
        return np.where(model(rows) >= 0.5, 0.99, 0.3)

    copies = (rt.attacks.extract(m, domain, queries=100, access="label") for m in (model, bolder))
    assert np.array_equal(*(copy.predict_proba(domain.test) for copy in copies))


@pytest.mark.parametrize("options", [{}, {"access": "label"}, {"kind": "tree", "depth": 6}])
def test_a_copy_flags_at_a_very_low_threshold(options, model, domain):
    def shy(rows):
        return model(rows) ** 8

    low = replace(domain, decision=rt.Decision("threshold", 0.5**8))
    copy = rt.attacks.extract(shy, low, queries=300, pool=domain.train, calls=3, **options)
    assert copy.threshold == pytest.approx(0.5**8)
    assert rt.attacks.grade_copy(copy, shy, low).stolen > 0.7


def test_the_same_seed_gives_the_same_copy_and_nothing_else_changes(model, domain):
    pool, state = domain.test[:500].copy(), np.random.get_state()[1].copy()
    scores = []
    for threads, seed in ((1, 4), (2, 4), (1, 5)):
        with threadpool_limits(threads):
            copy = rt.attacks.extract(model, domain, queries=100, pool=pool, seed=seed)
            scores.append(copy.predict_proba(domain.test))
    assert np.array_equal(scores[0], scores[1]) and not np.array_equal(scores[0], scores[2])
    assert pool.equals(domain.test[:500]) and np.array_equal(state, np.random.get_state()[1])


@pytest.mark.parametrize("with_pool", [False, True])
def test_queries_obey_rules_derived_columns_and_one_hot_groups(with_pool, make_spy):
    rng = np.random.default_rng(0)
    total, colour = rng.integers(1, 50, 400), rng.integers(3, size=400)
    rows = pd.DataFrame({"total": total, "open": rng.integers(0, total + 1), "twin": total})
    rows = rows.assign(closed=total - rows["open"], y=np.arange(400) % 2)
    rows[["red", "green", "blue"]] = np.eye(3, dtype=int)[colour]
    plain = rt.domains.from_frames(rows[:200], rows[200:], target="y")
    schema = replace(
        plain.schema,
        rules=(rt.Expression("open <= total"), rt.Expression("twin == total")),
        derived={"closed": rt.Expression("total - open")},
        one_hot=(("red", "green", "blue"),),
    )
    domain = replace(plain, schema=schema, threat=rt.Threat.everything(schema))
    spy = make_spy(lambda asked: asked["closed"] / 50)
    rt.attacks.extract(spy, domain, queries=300, pool=rows[:100] if with_pool else None)
    sent = spy.rows
    assert len(sent) == 300
    assert sent.eval("open <= total == twin and closed == total - open").all()
    assert (sent[["red", "green", "blue"]].sum(axis=1) == 1).all()


def test_a_thief_stops_when_every_record_has_been_asked(make_spy):
    rows = pd.DataFrame({"a": [0, 1, 0, 1] * 5, "b": list("xxyy") * 5, "y": [0, 1] * 10})
    spy = make_spy(lambda asked: 0.2 + 0.6 * asked["a"])
    copy = rt.attacks.extract(spy, rt.domains.from_frames(rows, rows, target="y"))
    assert len(spy.rows) == 4 and copy.predict(rows).tolist() == rows["a"].tolist()


@pytest.mark.parametrize("constant", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("options", [{}, {"access": "label"}, {"kind": "tree"}])
def test_a_constant_model_shows_no_theft(constant, options, domain):
    def flat(rows):
        return np.full(len(rows), constant)

    copy = rt.attacks.extract(flat, domain, queries=60, **options)
    grade = rt.attacks.grade_copy(copy, flat, domain)
    assert grade.agreement.value == 1 and not grade.effect.above_zero and np.isnan(grade.r2)


@pytest.mark.parametrize("kind", ["smooth", "tree"])
@pytest.mark.parametrize("with_pool", [False, True])
def test_an_awkward_table(kind, with_pool, awkward):
    score, domain = awkward
    pool = domain.train if with_pool else None
    options = {"queries": 300, "pool": pool, "kind": kind, "depth": 7, "calls": 3}
    # One small theft can be unlucky, and which one differs between XGBoost's releases.
    copy, *others = (rt.attacks.extract(score, domain, seed=seed, **options) for seed in range(3))
    assert domain.schema.valid(copy.queries).all()
    assert (
        np.median([rt.attacks.grade_copy(c, score, domain).stolen for c in (copy, *others)]) > 0.8
    )
    if kind == "tree":
        assert np.allclose(copy.tree(domain.test), copy.predict_proba(domain.test)[:, 1])


@pytest.mark.parametrize("names", [[2, 0, 1], [10, 20, 30], [1, "a", 2]])
@pytest.mark.parametrize("kind", ["smooth", "tree"])
def test_column_names_that_are_not_text(names, kind):
    def score(rows):
        return stats.norm.cdf(rows[names[0]])

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=names)
    rows["y"] = np.arange(400) % 2
    domain = rt.domains.from_frames(rows[:200], rows[200:], target="y")
    copy = rt.attacks.extract(score, domain, queries=100, kind=kind, calls=2)
    assert rt.attacks.grade_copy(copy, score, domain).r2 > 0.8


def test_a_pool_that_runs_out_does_not_waste_the_budget(spy, domain):
    pool = domain.test[:1].iloc[[0] * 30]
    assert len(rt.attacks.extract(spy, domain, queries=100, pool=pool).queries) == 100


def test_the_fast_encoding_equals_the_pipelines_own(awkward):
    _, domain = awkward
    schema, rows = domain.schema, domain.test.assign(text=["unknown", "A", None] * 200)
    sampler = QuerySampler(schema, domain.train, np.random.default_rng(0))
    encode = encoder(schema, raw_numbers=True).fit(sampler.frame(sampler.draw(300)))
    expected = np.asarray(encode.transform(rows), dtype=np.float32)
    np.testing.assert_array_equal(design_matrix(encode, schema, schema.encode(rows)), expected)


def test_a_surrogates_rules_name_levels_and_keep_the_tightest_bound():
    queries = pd.DataFrame({"home": ["own", "rent"] * 40, "age": np.arange(80) // 2})
    scores = 0.4 * (queries["age"] >= 20) + 0.2 * (queries["age"] >= 30)
    scores += 0.1 * ((queries["home"] == "own") & (queries["age"] < 20))
    tree = rt.attacks.surrogate_tree(queries, scores, depth=2)
    young, older = tree.rules()["rule"][:2], tree.rules()["rule"][2:]
    assert young.tolist() in (
        ["age <= 19.5 and home != own", "age <= 19.5 and home = own"],
        ["age <= 19.5 and home = rent", "age <= 19.5 and home != rent"],
    )
    assert older.tolist() == ["age > 19.5 and age <= 29.5", "age > 29.5"]
    assert np.allclose(tree(queries), scores)


def test_two_calls_steal_a_tree_and_beat_the_model(spy, model, domain):
    rejected = domain.test[model(domain.test) >= 0.5][:20]
    oracle = rt.Oracle(spy, domain, budget=1020)
    copy = rt.attacks.extract(oracle, domain, queries=1000, kind="tree", depth=6, calls=1)
    crafted = rt.attacks.evade_copy(copy, domain, rejected)
    assert (oracle(crafted.examples[domain.features]) < 0.5).mean() > 0.7
    assert len(spy.batches) == 2 and "exact" in crafted.method
    assert crafted.examples.index.equals(rejected.index)


def test_transfer_counts_only_what_beats_the_real_model(model, domain):
    copy = rt.attacks.extract(model, domain, queries=300, pool=domain.train, calls=3)
    moved = rt.attacks.transfer_examples(copy, model, domain, count=40)
    assert moved.success.count == (model(moved.found.examples) < 0.5).sum() > 30
    assert moved.effect.above_zero

    def strict(rows):
        return np.full(len(rows), 0.9)

    assert rt.attacks.transfer_examples(copy, strict, domain, count=10).success.count == 0


@pytest.mark.parametrize(
    "options",
    [
        {"queries": 0},
        {"queries": 2.5},
        {"queries": 10**9},
        {"kind": "forest"},
        {"access": "white"},
        {"calls": 0},
        {"pool": pd.DataFrame({"income": [1]})},
        {"pool": np.zeros((5, 5))},
        {"guesses": {"incme": stats.norm()}},
        {"guesses": {"income": 3}},
        {"guesses": {"home": stats.norm()}},
    ],
)
def test_bad_input_is_refused_before_any_query(options, spy, domain):
    with pytest.raises(rt.InputError):
        rt.attacks.extract(spy, domain, **options)
    assert not spy.batches


def test_the_lessons_model_from_the_schema_alone(data_dir):
    credit = rt.domains.load("credit")
    statuses = [name for name in credit.features if name[:4] == "PAY_" and "AMT" not in name]
    ten = credit.select([*statuses, "LIMIT_BAL", "PAY_AMT1", "PAY_AMT2", "PAY_AMT4"])
    model = rt.models.train("monotone", ten)
    assert rt.attacks.grade_copy(rt.attacks.extract(model, ten, queries=1000), model, ten).r2 > 0.99
