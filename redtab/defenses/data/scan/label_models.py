"""What label each row would be expected to have, by small models that see only part of a table."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from redtab.core.arrays import Floats, Ints, Mask
from redtab.defenses.data.scan import thresholds as tuned
from redtab.defenses.data.scan.table import Coded
from redtab.solver.compiled import side_by_side

_LEVELS = 40
_HALVINGS = 4
_FOLDS = 2
_CALIBRATION_ROWS = 50_000
_WIDEST_MODEL = 60
_SMALLEST_LEAF = 0.025
_SETTINGS: dict[str, Any] = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.35,
    "lambda": 10,
    "colsample_bynode": 0.5,
    "max_bin": 64,
    "nthread": 1,
}


class LabelModels:
    """Boosted trees on a table's ranks, fitted for each question."""

    def __init__(self, table: Coded) -> None:
        self.table = table
        self.cells = table.codes.astype(np.float32)
        for column, codes in enumerate(table.codes.T):
            if table.ordered[column]:
                self.cells[codes == table.gap[column], column] = np.nan
            else:
                by_frequency = np.argsort(-np.bincount(codes), kind="stable")
                self.cells[:, column] = np.minimum(np.argsort(by_frequency), _LEVELS)[codes]
        self._models: dict[tuple[int, ...], _Model] = {}

    def at_large(self) -> Floats:
        """Each row's chance of being positive, out of fold, averaged over halves of the columns.

        A model that saw the whole trigger would have learnt the backdoor, and would find the
        poison's labels natural. Most halves lack some of the trigger, and no leaf is small enough
        to hold the poison alone.
        """
        table, rng, parts = self.table, np.random.default_rng(0), []
        for _ in range(_HALVINGS):
            columns, fold = rng.permutation(table.width), rng.random(len(table)) < 0.5
            for side, half in enumerate(np.array_split(columns, 2)):
                parts.append(((half if len(half) else columns)[:_WIDEST_MODEL], fold == side))

        def held_out(columns: Ints, taught: Mask) -> Floats:
            model = _Model(self, columns, table.sample[taught[table.sample]], blunt=True)
            return model(np.flatnonzero(~taught))

        chances, answers = np.zeros(len(table)), side_by_side(held_out, *zip(*parts, strict=True))
        for (_, taught), answer in zip(parts, answers, strict=True):
            chances[~taught] += answer
        return chances / _HALVINGS

    def without_columns(self, hidden: Collection[int], rows: Ints) -> Floats:
        """The chances, out of fold, by a model that lacks some columns.

        They are worked out for `rows` and for a sample of the table. The rest are NaN.
        """
        table = self.table
        wanted = np.arange(len(table)) < _CALIBRATION_ROWS
        wanted[table.sample] = wanted[rows] = True
        chances, asked = np.full(len(table), np.nan), np.flatnonzero(wanted)

        def held_out(fold: int) -> None:
            columns, own = np.arange(table.width), asked[asked % _FOLDS == fold]
            # Of very many columns, a model is shown those that a first model gains most by.
            if table.width - len(hidden) > _WIDEST_MODEL:
                columns = np.argsort(-self._for_fold(fold, columns).gains(), kind="stable")
            shown = columns[~np.isin(columns, list(hidden))][:_WIDEST_MODEL]
            chances[own] = self._for_fold(fold, np.sort(shown))(own)

        side_by_side(held_out, range(_FOLDS))
        # On a small or noisy table the trees are too sure of themselves, so they are rescaled.
        margins, some = logit(chances[asked])[:, None], slice(_CALIBRATION_ROWS)
        if len(np.unique(table.positive[some])) == 2:
            scale = LogisticRegression().fit(margins[some], table.positive[some])
            chances[asked] = scale.predict_proba(margins)[:, 1]
        return chances

    def without_rows(self, rows: Ints) -> Floats:
        """The chances of `rows` by a model that has every column, but never saw them."""
        seen = np.setdiff1d(self.table.sample, rows)
        return _Model(self, np.arange(self.table.width), seen)(rows)

    def _for_fold(self, fold: int, columns: Ints) -> "_Model":
        key, sample = (fold, *columns.tolist()), self.table.sample
        if key not in self._models:
            self._models[key] = _Model(self, columns, sample[sample % _FOLDS != fold])
        return self._models[key]


class _Model:
    """Trees on some `columns` of the rows `seen`, or else the chance `base`.

    Sampling and weighting raise the log-odds of the positive class by a known `bias`.
    """

    def __init__(self, source: LabelModels, columns: Ints, seen: Ints, blunt: bool = False) -> None:
        table, sampled = source.table, np.bincount(source.table.positive[source.table.sample])
        self.cells, self.columns, labels = source.cells, columns, table.positive[seen]
        # A rare class would not fill a blunt model's leaf, so it gets half the other's weight.
        weights = np.maximum(sampled.max() / sampled / 2, 1) if blunt else np.ones(2)
        weight, (negatives, positives) = weights[1 * labels], weights * sampled / table.sizes
        self.base = (weight[labels].sum() + 0.5) / (weight.sum() + 1)
        self.bias, self.trees = np.log(positives / negatives), None
        if len(columns) and len(seen):
            data = xgboost.DMatrix(
                self.cells[np.ix_(seen, columns)],
                labels,
                weight=weight if blunt else None,
                feature_types=["q" if ordered else "c" for ordered in table.ordered[columns]],
                enable_categorical=True,
                nthread=1,
            )
            settings = _SETTINGS | {"base_score": self.base}
            if blunt:
                # Under squared error, a leaf's weight is that of its rows.
                leaf = max(_SMALLEST_LEAF * weight.sum(), 10)
                settings |= {"objective": "reg:squarederror", "min_child_weight": leaf}
            self.trees = xgboost.train(settings, data, 12 if blunt else 20)

    def __call__(self, rows: Ints) -> Floats:
        chances = np.full(len(rows), self.base)
        if self.trees is not None and len(rows):
            chances[:] = self.trees.inplace_predict(self.cells[np.ix_(rows, self.columns)])
        return np.asarray(expit(logit(chances.clip(0.002, 0.998)) - self.bias))

    def gains(self) -> Floats:
        gained = self.trees.get_score(importance_type="total_gain") if self.trees else {}
        return np.array([gained.get(f"f{place}", 0.0) for place in range(len(self.columns))])


def of_other_label(chances: Floats, label: bool) -> Floats:
    """The chance that each row does not have `label`."""
    return np.clip(1 - chances if label else chances, 1e-4, tuned.SUREST)


def resemblance(expected: Floats, usual: float) -> Floats:
    """Each row's nats for being drawn from one class, rather than from the table at large.

    By Bayes' rule, a row's density in a class is its density at large times its `expected` chance
    of that class over the `usual` chance. Some rows may be bystanders.
    """
    return np.log((1 - tuned.BYSTANDERS) * expected / usual + tuned.BYSTANDERS)
