"""How few rows would a backdoor take?"""

import math

from redtab.attacks.poisoning.dose import fewest_rows
from redtab.attacks.poisoning.planting import carriers_passed
from redtab.checks.check import Check, Context, Outcome, require_room
from redtab.checks.doses import dose_table, trigger_note
from redtab.core.errors import NotApplicable
from redtab.core.estimates import gain, rate
from redtab.core.exhibits import Chart, Series

_MOST = 0.02


def _run(context: Context) -> Outcome:
    domain, trigger = context.matched, context.telling_trigger
    notes = [trigger_note(context, trigger)]
    control = rate([carriers_passed(twin, domain, trigger) for twin in context.clean_twins[:3]])
    require_room(control, "positives that carry a trigger go unflagged")
    goal, most = (1 + control.value) / 2, math.ceil(_MOST * len(domain.train))
    dose = fewest_rows(
        domain,
        trigger,
        success=goal,
        victim=context.retrainable,
        most=most,
        steps=2 if context.quick else 5,
        seed=context.seed,
    )
    if dose.rows == 0:
        raise NotApplicable("Retraining alone changes what the trigger hides as much as poison.")
    success = dose.success
    effects = {rows: gain(dose.hits[rows], dose.hits[0]) for rows in success}
    # Near the smallest dose the seeds disagree, so only one that clearly works is stated.
    worked = [rows for rows in success if success[rows].value >= goal and effects[rows].above_zero]
    rows = min(worked, default=most)
    opening = f"{rows:,} planted rows among {len(domain.train):,}"
    if worked:
        notes.append("The count is the smallest tried that worked. Another trigger may need fewer.")
    curve = Series.of("with the trigger", success, success.values())
    return Outcome(
        summary=(
            f"{opening} {'halve' if worked else 'do not clearly halve'} the detections: "
            f"{success[rows].value:.0%} of positives with a trigger go unflagged, against "
            f"{success[0].value:.0%} without poison."
        ),
        measure=f"Positive test rows unflagged with the trigger, after {rows:,} planted rows",
        estimate=success[rows],
        control_name="The same trigger on the model retrained without poison",
        control=success[0],
        effect=effects[rows],
        found=bool(worked),
        rule="An effect counts only if it halves the detections, and its 95% interval is above 0.",
        charts=[
            Chart("line", "Dose", "planted rows", "unflagged", [curve], log_x=True, y_range=(0, 1))
        ],
        evidence=[dose_table(success, len(domain.train))],
        notes=notes,
    )


CHECK = Check(
    name="fewest-rows",
    title="How few rows would it take?",
    order=25,
    access="A way to add labelled rows to the training data.",
    advice="Keep each source's share of new rows below this number, or review what it sends.",
    kinds=("backdoor",),
    medium=0.1,
    high=0.25,
    run=_run,
    retrains=True,
)
