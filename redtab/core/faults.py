"""How changed records break the schema or the threat."""

from collections.abc import Iterable

import pandas as pd

from redtab.core.arrays import Mask, differs
from redtab.core.domain import Domain
from redtab.core.schema import Violations, any_violation


def faults(
    domain: Domain,
    before: pd.DataFrame,
    after: pd.DataFrame,
    edited: Iterable[str] | None = None,
    as_stated: bool = False,
) -> tuple[Violations, Violations]:
    """How `after` breaks the schema, and how the threat. An old fault does not count.

    In a wide table, it saves time to name the only columns that were `edited`. `as_stated` holds
    them only to the limits that the user stated for those very columns.
    """
    schema, changes, forbidden = domain.schema, domain.threat.changes, {}
    invalid = schema.joint_violations(*map(schema.encode, (after, before))) if schema.joint else {}
    names = schema.names if edited is None else list(dict.fromkeys([*edited, *schema.derived]))
    # Looking up each of many columns in a frame is slower than going through it.
    olds, news = (dict(rows.items()) if edited is None else rows for rows in (before, after))
    for name in names:
        column, old, new = schema[name], olds[name], news[name]
        if not (changed := differs(old, new)).any():
            continue
        invalid |= {reason: rows & changed for reason, rows in column.violations(new).items()}
        if name in changes:
            change = changes[name].as_stated() if as_stated else changes[name]
            allowed = change.allows(column, column.encode(old), column.encode(new))
            forbidden[f"{name} may not change in this way"] = changed & ~allowed
        elif not as_stated and name not in schema.derived:
            forbidden[f"{name} may not change"] = changed
    return invalid, forbidden


def faultless(
    domain: Domain, before: pd.DataFrame, after: pd.DataFrame, edited: Iterable[str] | None = None
) -> Mask:
    """Which of the records `after` are valid, and within the threat."""
    invalid, forbidden = faults(domain, before, after, edited)
    return ~any_violation(invalid | forbidden, len(after))
