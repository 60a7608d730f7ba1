"""What is checked once, before a user's model is audited."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from redtab.core.arguments import checked
from redtab.core.column import Column
from redtab.core.domain import Domain
from redtab.core.errors import ModelError
from redtab.core.threat import Change, Threat
from redtab.models.adapter import SetAsideError
from redtab.models.classes import CLEAR_LEAD, balanced_rows, lead
from redtab.models.scoring import Scorer, agree, require_repeated, scorer
from redtab.models.victims import Victim


@checked
def vet(model: Any, domain: Domain) -> tuple[Scorer, Domain]:
    """The wrapped model, and the domain with any set-aside columns that the model reads.

    Those columns become features. An attacker may change them only if every other feature may
    change, and never an identifier. A model is refused if it answers the same row differently
    from call to call, or if it ranks the classes backwards.
    """
    rows = balanced_rows(domain, domain.test)
    while True:
        try:
            score = scorer(model, domain)
            scores = score(rows)
            break
        except ModelError as error:
            if not (wanted := _wanted_columns(error, domain)):
                raise
            domain = _with_columns(domain, wanted)
    require_repeated(scores, score(rows))
    some = np.arange(len(rows))[::-3]
    if not agree(score(rows.iloc[some]), scores[some]):
        raise ModelError(
            "The model's score for a row depends on the other rows in the call. It must not "
            "scale, encode, sort or rank within a batch."
        )
    # A victim codes the classes rightly, but on a label of noise it can rank them backwards.
    if not isinstance(score.model, Victim) and lead(scores, domain.labels(rows)) < -CLEAR_LEAD:
        raise ModelError(
            f"The model gives rows with {domain.target} = {domain.positive!r} lower scores than "
            "the others. Check the positive value, or wrap the model in a function that "
            "returns the probability of that class."
        )
    return score, domain


def _wanted_columns(error: ModelError, domain: Domain) -> list[Any]:
    """A function has no list of its columns, but the lookup that fails in it names them."""
    if isinstance(error, SetAsideError):
        return error.columns
    if not isinstance(error.__cause__, KeyError | AttributeError):
        return []
    taken = {domain.target, *domain.features}
    aside = [name for name in domain.train.columns if name not in taken]
    return [name for name in aside if repr(name) in str(error.__cause__)]


def _with_columns(domain: Domain, names: list[Any]) -> Domain:
    if absent := [name for name in names if name not in domain.test.columns]:
        raise ModelError(f"The model reads {absent[0]!r}, which the test rows lack.")
    added = [Column.infer(pd.concat([domain.train[n], domain.test[n]])) for n in names]
    order = {name: position for position, name in enumerate(domain.train.columns)}
    columns = tuple(sorted((*domain.schema, *added), key=lambda column: order[column.name]))
    changes, notes = dict(domain.threat.changes), list(domain.notes)
    unrestricted = changes.keys() == Threat.everything(domain.schema).changes.keys()
    for column in added:
        cells = domain.reference[column.name]
        if unrestricted and (column.kind == "real" or cells.nunique() <= len(cells) / 2):
            changes[column.name] = Change()
        notes.append(
            f"The model reads {column.name!r}, which had been set aside. It is a feature after "
            f"all, and an attacker may{'' if column.name in changes else ' not'} change it."
        )
    schema = replace(domain.schema, columns=columns)
    return replace(domain, schema=schema, threat=Threat(changes), notes=tuple(notes))
