"""The limits that a description file sets, for use in CI."""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from redtab.checks.check import Check
from redtab.core.errors import InputError, require_known
from redtab.core.finding import Finding, Severity

_RANK = get_args(Severity).index


def validate(limits: Mapping[str, float | str], checks: Iterable[str]) -> None:
    """Refuse a limit that could never be checked, before any work is done."""
    require_known("limit", limits, ["severity", *checks])
    for name, limit in limits.items():
        if name == "severity":
            require_known("severity", [limit], get_args(Severity))
        elif isinstance(limit, str) or not 0 <= limit <= 1:
            raise InputError(f"The limit on {name} must be a number from 0 to 1, not {limit!r}.")


def breaches(
    limits: Mapping[str, float | str], results: Sequence[tuple[Check, Finding]], named: bool
) -> list[str]:
    """Each limit is the most that is tolerated: a severity, or the effect of one check.

    A limit that could not be tested is not met. The limit on severity passes over a check whose
    input was not given, unless the user `named` the checks or no other check tested the model.
    """
    broken = []
    findings = {finding.check: finding for _, finding in results}
    for name, limit in limits.items():
        if isinstance(limit, str):
            due = [(check, one) for check, one in results if named or one.in_scope] or results
            broken += [fault for result in due if (fault := _severity_fault(*result, limit))]
            broken += [] if results else [f"No check ran, so the limit of {limit} is not met."]
        elif (one := findings.get(name)) is None or not one.tested or one.effect is None:
            broken.append(f"{name} has a limit of {limit:g}, but it did not run on this model.")
        elif one.effect.value > limit:
            broken.append(
                f"{name} has an effect of {one.effect.value:.3f}; the limit is {limit:g}."
            )
        elif one.at_most is not None and one.at_most > limit:
            broken.append(
                f"{name} ran out of time, so its limit of {limit:g} is not shown to hold."
            )
    return broken


def _severity_fault(check: Check, finding: Finding, limit: str) -> str | None:
    if not finding.tested:
        return f"{check.name} could not be tested, so the limit of {limit} severity is not met."
    if _RANK(finding.severity) > _RANK(limit):
        return f"{check.name} has {finding.severity} severity; the most allowed is {limit}."
    if finding.at_most is not None and _RANK(check.severity(finding.at_most)) > _RANK(limit):
        return f"{check.name} ran out of time, so the limit of {limit} severity is not met."
    return None
