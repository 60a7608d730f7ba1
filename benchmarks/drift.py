"""Membership inference where training and test rows differ: false leaks, and true ones found."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import redtab as rt
from benchmarks.reference import data_file

ROWS = 1_500
# The method was developed on seeds below 200.
SEEDS = range(200, 205)


def features(rows):
    return rows.drop(columns="y")


def ranks(rows):
    return features(rows).rank(pct=True).fillna(0.5).to_numpy() - 0.5


def tilt(rows, weights, rng):
    """Half of the rows, drawn in proportion to `weights`."""
    return rows.iloc[np.argsort(rng.exponential(size=len(rows)) / weights)[: len(rows) // 2]]


def other_applicants(train, test, rng):
    direction = rng.normal(size=test.shape[1] - 1)
    return train, tilt(test, np.exp(2.5 * ranks(test) @ direction / np.linalg.norm(direction)), rng)


def weaker_labels(share):
    def change(train, test, rng):
        luck = rng.random(len(test)) < share
        return train, test.assign(y=np.where(luck, rng.permutation(test["y"]), test["y"]))

    return change


def other_labels(train, test, rng):
    """Among the rows high in one column, the label comes to follow another."""
    first, second = rng.permutation(ranks(test).T[test.nunique().iloc[:-1] > 5])[:2]
    new = rng.random(len(test)) < test["y"].mean() * 2 * expit(6 * second)
    return train, test.assign(y=np.where(first > 0.15, new, test["y"]))


def more_defaults(train, test, rng):
    return train, tilt(test, 1 + 0.7 * test["y"].to_numpy(), rng)


def undersampled(train, test, rng):
    return train[(train["y"] == 1) | (rng.random(len(train)) < 0.35)], test


def oversampled(train, test, rng):
    extra = train[train["y"] == 1].sample(len(train) // 2, replace=True, random_state=rng)
    return pd.concat([train, extra]), test


def smote(train, test, rng):
    rare = train[train["y"] == 1]
    near = NearestNeighbors(n_neighbors=5).fit(ranks(rare)).kneighbors(return_distance=False)
    start = rng.integers(len(rare), size=len(train) // 2)
    one, other = rare.iloc[start], rare.iloc[near[start, rng.integers(5, size=len(start))]]
    blend = one + rng.random((len(start), 1)) * (other.to_numpy() - one)
    return pd.concat([train, blend]), test


def deduplicated(train, test, rng):
    """Only the test rows still hold records that were filed many times."""
    return train, test.sample(
        frac=1, replace=True, weights=rng.pareto(2, len(test)), random_state=rng
    )


def without_outliers(train, test, rng):
    rows = features(train)
    return train[~((rows - rows.mean()).abs() > 3 * rows.std()).any(axis=1)], test


def imputed(train, test, rng):
    train, test = (
        part.mask((rng.random(part.shape) < 0.08) & (part.columns != "y")) for part in (train, test)
    )
    return train.fillna(train.median()), test


def repeat_customers(train, test, rng):
    """Eight rows for each customer, with one label. A fifth of the cells differ between them."""

    def repeat(part):
        rows = part.iloc[np.arange(len(part)) // 8].reset_index(drop=True)
        changed = (rng.random(rows.shape) < 0.2) & (rows.columns != "y")
        return rows.mask(changed, part.sample(frac=1, random_state=rng).reset_index(drop=True))

    return repeat(train), repeat(test)


CHANGES = {
    "None": lambda train, test, rng: (train, test),
    "Other applicants": other_applicants,
    "15% of later labels are luck": weaker_labels(0.15),
    "60% of later labels are luck": weaker_labels(0.6),
    "Later labels follow another column": other_labels,
    "More defaults": more_defaults,
    "Undersampled": undersampled,
    "Oversampled": oversampled,
    "SMOTE": smote,
    "De-duplicated": deduplicated,
    "Outliers removed": without_outliers,
    "Imputed": imputed,
    "Repeat customers": repeat_customers,
    "Only accepted applicants later": lambda train, test, rng: (train, test),
    "Only doubtful applicants later": lambda train, test, rng: (train, test),
}
# Which of the test rows are kept, as quantiles of the scorecard's own score.
KEPT = {"Only accepted applicants later": (0, 0.7), "Only doubtful applicants later": (0.3, 0.9)}


def simulated(rng):
    """A table, and the scorecard from which its labels are drawn, which no model can beat."""
    rows, width = 4 * ROWS, rng.integers(6, 20)
    weights = rng.normal(size=width) * 1.6 / np.sqrt(width)

    def scorecard(table):
        values = np.nan_to_num(table[[f"x{n}" for n in range(width)]].to_numpy(float))
        return expit(values @ weights + 0.5 * values[:, 0] * (values[:, 1] > 0) - 1.8)

    table = pd.DataFrame(rng.normal(size=(rows, width)).round(3)).add_prefix("x")
    return table.assign(y=1.0 * (rng.random(rows) < scorecard(table))), scorecard


def real(table):
    """Rows of a real table, and a scorecard that was built on its other rows."""

    def draw(rng):
        rows = table.sample(4 * ROWS + 10_000, random_state=rng).astype(float)
        bins = KBinsDiscretizer(6, quantile_method="linear")
        card = make_pipeline(SimpleImputer(), bins, LogisticRegression(max_iter=500))
        with warnings.catch_warnings(action="ignore"):  # A flag has too few values for six bins.
            card.fit(features(rows[4 * ROWS :]), rows["y"][4 * ROWS :])
        return rows[: 4 * ROWS], lambda asked: card.predict_proba(asked[card.feature_names_in_])[
            :, 1
        ]

    return draw


def case(source, change, seed):
    """A domain whose two sets differ by `change`, and a scorecard that saw neither."""
    rng = np.random.default_rng([seed, list(CHANGES).index(change)])
    table, scorecard = source(rng)
    parts = CHANGES[change](table[:ROWS], table[ROWS:], rng)
    train, test = (part.reset_index(drop=True) for part in parts)
    if change in KEPT:
        test = test[pd.Series(scorecard(test)).rank(pct=True).between(*KEPT[change])]
    return rt.domains.from_frames(train, test, target="y", positive=1), scorecard


def sources():
    credit = pd.read_csv(data_file("UCI_Credit_Card.csv"), index_col="ID")
    hmda = pd.read_csv(data_file("hmda_train_preprocessed.zip"), index_col="row_id")
    yield simulated
    for table in (credit, hmda):
        yield real(table.rename(columns={table.columns[-1]: "y"}))


def leaks(source, change, seed):
    """Whether each model is said to leak, with the references of a quick audit."""
    domain, scorecard = case(source, change, seed)
    models = {
        "Scorecard, never fitted": scorecard,
        "Logistic regression": rt.models.train("logistic", domain, seed=seed, C=0.1),
        "XGBoost": rt.models.train("xgboost", domain, seed=seed),
        "Forest": rt.models.train("forest", domain, seed=seed, n_estimators=30),
    }
    known = rt.attacks.train_references("xgboost", domain, count=4, seed=seed)
    return {
        name: rt.attacks.infer_membership(model, domain, references=known, seed=seed).leak
        for name, model in models.items()
    }


def run():
    runs = [(source, seed) for source in sources() for seed in SEEDS]
    counts = {
        change: pd.DataFrame([leaks(source, change, seed) for source, seed in runs]).sum()
        for change in CHANGES
    }
    table = pd.DataFrame(counts).T.map(lambda count: f"{count} of {len(runs)}")
    return table.rename_axis("How the sets differ").reset_index()
