"""The result of one check."""

from dataclasses import dataclass
from typing import Literal

from redtab.core.estimates import Estimate
from redtab.core.exhibits import Chart, Table

# "not found" is not "safe": only a proof earns that word.
Status = Literal["found", "not found", "safe", "inconclusive", "not applicable", "error"]
Severity = Literal["none", "low", "medium", "high"]


@dataclass(frozen=True)
class Finding:
    """What a check measured, beside its control, with the evidence.

    `estimate` is the value of `measure` under attack, `control` its value under `control_name`,
    and `effect` the gain over the control, which decides the status and the severity. Where a
    search ran out of time, the effect could be up to `at_most`. A check that needs something
    that the audit was not given, such as training rows, is not `in_scope`.
    """

    check: str
    title: str
    status: Status
    summary: str
    seed: int
    severity: Severity = "none"
    severity_rule: str = ""
    access: str = ""
    advice: str = ""
    measure: str = ""
    estimate: Estimate | None = None
    control_name: str = ""
    control: Estimate | None = None
    effect: Estimate | None = None
    references: tuple[str, ...] = ()
    charts: tuple[Chart, ...] = ()
    evidence: tuple[Table, ...] = ()
    notes: tuple[str, ...] = ()
    at_most: float | None = None
    in_scope: bool = True

    @property
    def tested(self) -> bool:
        """Whether the check ran on the audited model itself."""
        return self.status not in ("not applicable", "error")
