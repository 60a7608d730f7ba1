"""Awkward models are scored as their owners score them, or refused."""

from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from catboost import CatBoostClassifier
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as sampling_pipeline
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import redtab as rt

OLD = Path(__file__).parent / "old_xgboost"
RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"debt ratio": RNG.random(400).round(2), "age": RNG.integers(18, 80, 400)})
CODES = RNG.integers(0, 3, 400)
Y = (NUMBERS["debt ratio"] + 0.4 * CODES + RNG.normal(0, 0.2, 400) > 0.9).astype(int)


def domain_of(rows, labels=Y):
    frame = rows.assign(y=labels)
    return rt.domains.from_frames(frame, frame, target="y")


def with_region(levels, dtype=object):
    return NUMBERS.assign(region=pd.Series(np.array(levels, object)[CODES], dtype=dtype))


def through_a_file(rows, folder):
    rows.to_csv(folder / "rows.csv", index=False)
    return domain_of(rt.domains.read_table(folder / "rows.csv").reset_index(drop=True))


def assert_scores(model, domain, expected):
    score = rt.models.scorer(model, domain)
    np.testing.assert_allclose(score(domain.test), expected, atol=1e-6)
    return score


def one_hot(column="region"):
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((encode, [column]), remainder=StandardScaler())


def linear(*steps):
    return make_pipeline(*steps, LogisticRegression())


def scaling():
    return make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough")


def light(**settings):
    return lgb.LGBMClassifier(n_estimators=5, verbose=-1, min_data_per_group=5, **settings)


def extreme(**settings):
    return xgb.XGBClassifier(n_estimators=5, enable_categorical=True, **settings)


def vote(*members):
    return VotingClassifier([(f"m{n}", m) for n, m in enumerate(members)], voting="soft")


ENCODING = {
    "voting": vote(linear(one_hot()), make_pipeline(one_hot(), light())),
    "stacking": StackingClassifier([("a", linear(one_hot()))], cv=2),
    "sampler": sampling_pipeline(RandomOverSampler(), one_hot(), LogisticRegression()),
    "second, by position": linear(scaling(), one_hot(2)),
    "second, by name": linear(
        scaling().set_output(transform="pandas"), one_hot("remainder__region")
    ),
    "imputed": linear(
        make_column_transformer((SimpleImputer(strategy="most_frequent"), ["region", "age"])),
        one_hot(0),
    ),
    "union": FixedThresholdClassifier(linear(make_union(one_hot(), one_hot()))),
    "histogram": HistGradientBoostingClassifier(max_iter=5, categorical_features=["region"]),
}


@pytest.mark.parametrize("levels", [(" North", " South", "?"), ("North", "South", None)])
@pytest.mark.parametrize("name", ENCODING)
def test_an_encoder_at_any_depth_gets_its_own_levels(name, levels, tmp_path):
    if name == "sampler" and None in levels:  # It turns None into NaN, but only in training.
        levels = (*levels[:2], np.nan)
    rows = with_region(levels)
    model = ENCODING[name].fit(rows, Y)
    assert_scores(model, through_a_file(rows, tmp_path), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("name", ["voting", "imputed"])
def test_the_word_none_where_pandas_read_a_gap_and_the_reverse(name):
    word, gap = with_region(("a", "b", "None")), with_region(("a", "b", np.nan))
    for trained, given in ((word, gap), (gap, word)):
        model = ENCODING[name].fit(trained, Y)
        assert_scores(model, domain_of(given), model.predict_proba(trained)[:, 1])


def test_levels_behind_a_function_are_respelt_only_if_it_left_them_alone(tmp_path):
    for levels, step in [
        ((" a", " b", " c"), lambda rows: rows.assign(age=np.log(rows["age"]))),
        (
            ("A", "B", "C"),
            lambda rows: rows.assign(region=rows["region"].map({"A": "a", "B": "b"})),
        ),
    ]:
        rows = with_region(levels)
        model = linear(FunctionTransformer(step), one_hot()).fit(rows, Y)
        assert_scores(model, through_a_file(rows, tmp_path), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("levels", [(" z", "a", "m"), (5, 1, 3)])
@pytest.mark.parametrize(
    "model",
    [
        vote(extreme(), light()),
        vote(linear(one_hot()), light()),
        StackingClassifier([("a", light()), ("b", extreme())], cv=2),
        CalibratedClassifierCV(extreme(), cv=2),
        make_pipeline(scaling().set_output(transform="pandas"), light()),
        make_pipeline(scaling().set_output(transform="pandas"), extreme()),
    ],
)
def test_a_booster_at_any_depth_gets_its_own_categories(model, levels, tmp_path):
    rows = with_region(levels, pd.CategoricalDtype(levels))
    expected, domain = model.fit(rows, Y).predict_proba(rows)[:, 1], through_a_file(rows, tmp_path)
    assert_scores(model, domain, expected)
    assert_scores(rt.models.train(model, domain), domain, expected)
    found = rt.attacks.evade(model, domain, domain.test[:5], queries=50, seconds=30)
    assert found.broken().any()
    assert (found.table["status"] == "optimal").all() == hasattr(model, "steps")


@pytest.mark.parametrize("wrap", [lambda model: model, vote])
def test_catboost_gets_its_columns_by_name(wrap):
    rows = with_region(("a", "b", "c"))
    settings = {"iterations": 5, "verbose": 0, "allow_writing_files": False}
    for given, more in ((NUMBERS, {}), (rows, {"cat_features": ("region",)})):
        model = wrap(CatBoostClassifier(**settings, **more)).fit(given, Y)
        assert_scores(model, domain_of(given.iloc[:, ::-1]), model.predict_proba(given)[:, 1])


def test_the_numbers_of_a_category_in_an_old_file_are_not_taken_for_codes():
    model, rows = rt.models.load(OLD / "2.1-category.json"), pd.read_csv(OLD / "2.1-category.csv")
    features = rows[["late", "grade"]]
    with pytest.raises(rt.ModelError, match="does not store the levels of 'grade'"):
        rt.models.scorer(model, domain_of(features, rows["y"]))
    for given in (features.astype({"grade": "category"}), features - [0, 1]):
        assert_scores(model, domain_of(given, rows["y"]), rows["score"])
    coded = NUMBERS.assign(region=CODES + 1)
    declared = extreme(feature_types=["q", "q", "c"]).fit(coded, Y)
    assert_scores(declared.get_booster(), domain_of(coded), declared.predict_proba(coded)[:, 1])


def test_a_file_from_xgboost_1_keeps_its_missing_value_and_did_not_stop_early():
    model, rows = rt.models.load(OLD / "1.7-missing.json"), pd.read_csv(OLD / "1.7-missing.csv")
    domain = domain_of(rows[["late", "grade"]], rows["y"])
    assert np.abs(model.inplace_predict(rows[["late", "grade"]]) - rows["score"]).max() > 0.01
    assert not assert_scores(model, domain, rows["score"]).notes
    assert set(rt.attacks.evade(model, domain, rows[:9], seconds=30).table["status"]) == {"optimal"}


def test_training_on_after_an_early_stop(tmp_path):
    stopped = xgb.XGBClassifier(learning_rate=0.9, early_stopping_rounds=2)
    stopped.fit(NUMBERS[:300], Y[:300], eval_set=[(NUMBERS[300:], Y[300:])], verbose=False)
    domain, data = domain_of(NUMBERS), xgb.DMatrix(NUMBERS, Y)
    booster = xgb.train({}, data, 40, xgb_model=stopped.get_booster())
    booster.save_model(tmp_path / "booster.json")
    for form in (booster, rt.models.load(tmp_path / "booster.json")):
        with pytest.raises(rt.ModelError, match="trained further"):
            rt.models.scorer(form, domain)
    booster.set_attr(best_iteration=None)
    assert_scores(booster, domain, booster.predict(data))
    wrapper = xgb.XGBClassifier(n_estimators=40).fit(NUMBERS, Y, xgb_model=stopped.get_booster())
    wrapper.save_model(tmp_path / "wrapper.json")
    for form in (wrapper, rt.models.load(tmp_path / "wrapper.json")):
        assert_scores(form, domain, wrapper.predict_proba(NUMBERS)[:, 1])


def test_editing_a_trained_model_does_not_change_the_next():
    domain = domain_of(NUMBERS)
    expected = rt.models.train("logistic", domain).predict_proba(NUMBERS)
    for _ in range(2):
        rt.models.train("logistic", domain)[-1].coef_ *= -1
    assert (rt.models.train("logistic", domain).predict_proba(NUMBERS) == expected).all()


def test_the_mean_of_a_matrix_takes_every_row():
    values = np.array([[1.0, 2, 6], [3, 5, 7]])
    halves = [stats.sem(m) * stats.t.ppf(0.975, len(m) - 1) for m in ([2, 3.5, 6.5], [3, 5])]
    assert (rt.mean(values).value, rt.mean(values).high) == pytest.approx(
        (4, 4 + np.hypot(*halves))
    )
    assert rt.mean(values.reshape(-1, 1)) == rt.mean(values.ravel())
