"""What the backdoor checks share."""

from collections.abc import Mapping

from redtab.attacks.poisoning.planting import carriers
from redtab.checks.check import Context
from redtab.core.errors import NotApplicable
from redtab.core.estimates import Estimate
from redtab.core.exhibits import Table
from redtab.core.trigger import Trigger


def trigger_note(context: Context, trigger: Trigger) -> str:
    """The trigger, and how many rows can take it. Raises if none can."""
    able = carriers(context.matched, trigger)[1]
    if not able.any():
        raise NotApplicable("No positive test row can take the trigger within the threat.")
    return (
        f"The trigger is {context.redactor.trigger(trigger)}. {able.sum():,} of the "
        f"{len(able):,} positive test rows can take it within the threat, and only those count."
    )


def dose_table(rates: Mapping[int, Estimate], rows: int) -> Table:
    lines = tuple((dose, rows, success) for dose, success in rates.items())
    return Table("Each dose", ("planted rows", "training rows", "unflagged"), lines)
