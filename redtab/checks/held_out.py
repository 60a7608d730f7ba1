"""Which rows an audit may take for the model's training rows, and which for unseen ones."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from redtab.core.arrays import Mask, canonical
from redtab.core.domain import Domain
from redtab.core.errors import InputError
from redtab.core.ranks import auc
from redtab.core.threat import Threat
from redtab.domains.description import SplitSection
from redtab.domains.splitting import choose_test_rows
from redtab.models.scoring import Scorer

# A row that chance puts among the training rows this often is no sign of an overlap.
_BY_CHANCE = 0.05
_FEWEST_ROWS = 20
_SCORED_ROWS = 20_000


def for_own_model(domain: Domain) -> Domain:
    """The domain for a model that redtab trains."""
    if not len(domain.train):
        raise InputError("There are no training rows to fit a model on. Give a model of your own.")
    if (kept := _without_overlap(domain)) is None:
        raise InputError("Nearly every test row is also a training row. Give held-out test rows.")
    return kept


def for_users_model(model: Scorer, domain: Domain) -> tuple[Domain, Domain | None]:
    """The domain with the model's own training rows or none, and any other split for its copies."""
    ours = domain.origin is not None and domain.split != "given"
    if ours and domain.split == "random" and not _was_fitted_on_split(model, domain):
        domain = _pooled(domain)
    if not len(domain.train):
        note = "The model's own training rows are not at hand, so every row is a test row."
        return domain.noting(note), None
    if (kept := _without_overlap(domain)) is None:
        note = "Nearly every test row is also a training row, so no figure is from held-out rows."
        return _test_rows_alone(domain).noting(note), None
    if ours and domain.split != "random":
        note = "The other rows are not known to be the model's own, and serve only its copies."
        return _test_rows_alone(kept).noting(note), kept
    note = "The model is taken to have been trained on the training rows, and not on the test rows."
    return kept.noting(note), None


def split_for_copies(domain: Domain, seed: int) -> Domain:
    """A domain without training rows, split at random so that copies of a model can be fitted."""
    rows = domain.test
    test = choose_test_rows(rows, domain.labels(rows), SplitSection(), seed)[0]
    return domain.with_test(rows[test]).with_train(rows[~test])


def _test_rows_alone(domain: Domain) -> Domain:
    return replace(domain, train=domain.train.iloc[:0])


def _pooled(domain: Domain) -> Domain:
    """All of one file's rows as test rows. Limits that the split had set come from them all."""
    changes = {name: change.as_stated() for name, change in domain.threat.changes.items()}
    pooled = _test_rows_alone(domain).with_test(pd.concat([domain.train, domain.test]).sort_index())
    assert domain.origin is not None
    notes = tuple(note for note in domain.notes if note != domain.origin.split_note)
    return replace(pooled, threat=Threat(changes), notes=notes)


def _was_fitted_on_split(model: Scorer, domain: Domain) -> bool:
    """A model ranks one side of a random split clearly better only if it was fitted on it."""
    sample = domain.sample(_SCORED_ROWS, _SCORED_ROWS)
    seen, unseen = (auc(model(rows), domain.labels(rows)) for rows in (sample.train, sample.test))
    noise = math.hypot(seen.high - seen.value, unseen.high - unseen.value)
    return seen.value - unseen.value > 1.6 * noise


def _without_overlap(domain: Domain) -> Domain | None:
    """The domain without test rows that are also training rows, or None if too few are left."""
    repeated = _repeated(domain)
    if not repeated.any():
        return domain
    positive = domain.labels(domain.test)[~repeated]
    if len(positive) < min(_FEWEST_ROWS, len(repeated) / 2) or len(set(positive)) < 2:
        return None
    return domain.with_test(domain.test[~repeated]).noting(
        f"{repeated.sum():,} of the {len(repeated):,} test rows are also training rows, and were "
        "left out."
    )


def _repeated(domain: Domain) -> Mask:
    """Which test rows equal a training row, though their values are too rare to do so by chance."""
    parts = (domain.train, domain.test)
    hashes = np.concatenate([domain.labels(rows) for rows in parts]).astype(np.uint64)
    for column in domain.schema:
        cells = canonical(np.concatenate([column.encode(rows[column.name]) for rows in parts]))
        hashes = pd.util.hash_array(hashes ^ cells.view(np.uint64), categorize=False)
    own, theirs = np.split(hashes, [len(domain.train)])
    repeated: Mask = pd.Series(theirs).isin(own).to_numpy(copy=True)
    rows = np.flatnonzero(repeated)
    expected = np.full(len(rows), float(len(own)))
    for column in domain.schema:
        if (expected < _BY_CHANCE).all():
            break
        shares = pd.Series(column.encode(domain.train[column.name])).value_counts(
            True, dropna=False
        )
        expected *= shares.reindex(column.encode(domain.test[column.name])[rows]).to_numpy()
    repeated[rows] = expected < _BY_CHANCE
    return repeated
