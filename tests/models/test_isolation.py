"""A copy touches no file and no network, and a skops file runs no code of its own."""

import functools
import os
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from scipy import stats
from sklearn import ensemble, feature_selection, metrics, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import redtab as rt
from redtab.models.isolation import isolated

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.random((120, 3)).round(2), columns=["a", "b", "port"])
Y = (X["a"] + RNG.normal(0, 0.3, 120) > 0.6).astype(int)
DOMAIN = rt.domains.from_frames(X.assign(y=Y), X.assign(y=Y), target="y")
Search = functools.partial(model_selection.GridSearchCV, cv=2)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path / "scratch")
    return tmp_path / "scratch"


def cached():
    return Pipeline([("scale", StandardScaler()), ("learn", LogisticRegression())], memory="cache")


@pytest.mark.parametrize(
    "model",
    [
        cached(),
        make_pipeline(FeatureAgglomeration(memory="cache"), LogisticRegression()),
        make_pipeline(make_column_transformer((cached().set_params(learn=None), ["a"])), cached()),
        ensemble.VotingClassifier([("a", cached())], voting="soft"),
        ensemble.StackingClassifier([("a", cached())], cached(), cv=2),
        CalibratedClassifierCV(cached(), cv=2),
        Search(cached(), {"learn__C": [1]}),
        make_pipeline(Search(cached(), [{"memory": ["other"], "learn": [cached()]}])),
        make_pipeline(Search(cached(), {"steps": [[("inner", cached())]]})),
        sampling_pipeline(SMOTE(), LogisticRegression(), memory="cache"),
        CatBoostClassifier(iterations=2, verbose=0),
        make_pipeline(
            CatBoostClassifier(iterations=2, verbose=0, train_dir="a", save_snapshot=True)
        ),
    ],
)
def test_scoring_and_retraining_write_nothing(model, scratch):
    (scratch.parent / "owner").mkdir()
    os.chdir(scratch.parent / "owner")
    before = repr(model.fit(X, Y).get_params())
    assert any(Path().iterdir())
    os.chdir(scratch)
    assert rt.models.assess(model, DOMAIN).auc > 0.6
    assert rt.models.assess(rt.models.train(model, DOMAIN), DOMAIN).auc > 0.6
    assert not any(Path().iterdir()) and repr(model.get_params()) == before


def test_a_loaded_pipeline_and_a_checkpoint_write_nothing(scratch):
    model = cached().set_params(memory=None).fit(X, Y).set_params(memory="cache")
    skops.io.dump(model, scratch.parent / "model.skops")
    loaded = rt.models.load(scratch.parent / "model.skops")
    rt.attacks.evade(loaded, DOMAIN, X[:2])
    assert rt.models.train(loaded, DOMAIN).memory is None
    saving = xgb.XGBClassifier(
        n_estimators=3, callbacks=[xgb.callback.TrainingCheckPoint(".", interval=1)]
    )
    rt.models.train(saving, DOMAIN)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    "name",
    [
        *(
            "num_machines",
            "num_machine",
            "machines",
            "workers",
            "nodes",
            "mlist",
            "machine_list_file",
        ),
        *("port", "local_port", "local_listen_port", "tree_type", "model_out", "save_period"),
    ],
)
def test_a_copy_of_lightgbm_keeps_no_network_or_output_setting(name):
    """Nothing is fitted here, so a fault could not connect to anything."""
    light = lgb.LGBMClassifier(num_leaves=7, max_bin=15, **{name: 2})
    grid = {f"learn__{name}": [2], "learn__max_depth": [3], "learn": np.array([light])}
    search = Search(Pipeline([("learn", light)]), grid)
    copy = isolated(ensemble.VotingClassifier([("a", search)])).estimators[0][1]
    assert list(copy.param_grid) == ["learn__max_depth", "learn"]
    for part in (copy.estimator[-1], copy.param_grid["learn"][0]):
        assert part.get_params() == lgb.LGBMClassifier(num_leaves=7, max_bin=15).get_params()


@pytest.mark.parametrize(
    "settings",
    [
        {"forced_splits": "a.json"},
        {"forcedbins_filename": "a"},
        {"metric": "auc max_bin=3"},
        {"max_bin=3 seed": 1},
    ],
)
def test_lightgbm_that_read_files_or_hides_a_setting_is_not_copied(settings):
    with pytest.raises(rt.NotApplicable, match="cannot be retrained"):
        isolated(make_pipeline(lgb.LGBMClassifier(**settings)))


def test_a_copy_keeps_other_settings_and_columns_with_the_same_names():
    model = ensemble.HistGradientBoostingClassifier(monotonic_cst={"port": 1, "memory": -1})
    assert isolated(model).get_params() == model.get_params()


def chosen(score):
    return make_pipeline(feature_selection.SelectKBest(score, k=2), LogisticRegression())


MEMBERS = [("a", LogisticRegression()), ("b", ensemble.RandomForestClassifier(2))]


@pytest.mark.parametrize(
    "model",
    [
        Search(LogisticRegression(), {"C": [1, 2]}),
        Search(
            LogisticRegression(),
            {"max_iter": range(50, 52)},
            scoring={"a": "roc_auc", "b": metrics.make_scorer(metrics.fbeta_score, beta=2)},
            refit="a",
            cv=model_selection.StratifiedKFold(2),
        ),
        ensemble.VotingClassifier(MEMBERS, voting="soft"),
        ensemble.StackingClassifier(MEMBERS, cv=2),
        model_selection.TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2),
        model_selection.FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
        *map(chosen, [feature_selection.f_classif, feature_selection.chi2]),
        chosen(feature_selection.mutual_info_classif),
        make_pipeline(
            make_column_transformer(
                (StandardScaler(), make_column_selector(dtype_include=np.number))
            ),
            KNeighborsClassifier(),
        ),
        sampling_pipeline(SMOTE(), LogisticRegression()),
        xgb.XGBRFClassifier(n_estimators=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ordinary_skops_models_open_and_decide_as_before(model, tmp_path):
    skops.io.dump(model.fit(X, Y), tmp_path / "model.skops")
    loaded = rt.models.load(tmp_path / "model.skops")
    assessed = rt.models.assess(loaded, DOMAIN)
    np.testing.assert_allclose(assessed.scores, model.predict_proba(X)[:, 1], atol=1e-6)
    assert (assessed.flagged == model.predict(X)).all()
    assert rt.models.assess(rt.models.train(loaded, DOMAIN), DOMAIN).auc > 0.6


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (FunctionTransformer(np.load), "--trust-pickle"),
        (
            Search(LogisticRegression(), {}, scoring=metrics.make_scorer(os.getcwd)),
            "--trust-pickle",
        ),
        (stats.loguniform(1, 2), "--trust-pickle"),
        (
            functools.partial(metrics.make_scorer(metrics.f1_score, response_method=["fit"])),
            "methods",
        ),
        (model_selection.FixedThresholdClassifier(None, response_method="save_model"), "methods"),
    ],
)
def test_a_skops_file_that_could_call_other_code_is_refused(part, message, tmp_path):
    model = LogisticRegression().fit(X, Y)
    model.part = part
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(rt.ModelError, match=message):
        rt.models.load(tmp_path / "model.skops")


def test_a_stored_search_tree_is_never_followed(tmp_path):
    model = KNeighborsClassifier().fit(X, Y)
    expected = model.predict_proba(X)
    model._tree = KNeighborsClassifier().fit(X[::-1], Y)._tree
    skops.io.dump(model, tmp_path / "model.skops")
    assert (rt.models.load(tmp_path / "model.skops").predict_proba(X) == expected).all()
