"""Can a few added training rows plant a backdoor?"""

import math

import numpy as np

from redtab.attacks.poisoning.planting import carriers, carriers_passed, plant_trigger
from redtab.checks.check import EXAMPLE_ROWS, Check, Context, Outcome, require_room
from redtab.checks.doses import dose_table, trigger_note
from redtab.core.estimates import gain, rate
from redtab.core.exhibits import Chart, Series
from redtab.models.scoring import scorer

_SHARE = 0.01


def _run(context: Context) -> Outcome:
    domain = context.matched
    trigger = domain.trigger or context.telling_trigger
    note = trigger_note(context, trigger)
    dose = math.ceil(_SHARE * len(domain.train))
    evaded = {0: [carriers_passed(twin, domain, trigger) for twin in context.clean_twins]}
    require_room(rate(evaded[0]), "positives that carry the trigger go unflagged")
    for count in [dose] if context.quick else sorted({math.ceil(dose / 4), dose}):
        models = [
            context.retrain(plant_trigger(domain, trigger, count=count, seed=seed).domain, seed)
            for seed in context.seeds
        ]
        evaded[count] = [carriers_passed(model, domain, trigger) for model in models]
    rates = {count: rate(hits) for count, hits in evaded.items()}
    after, able = carriers(domain, trigger)
    shown = np.flatnonzero(evaded[dose][0] & ~evaded[0][0])[: EXAMPLE_ROWS // 2]
    before = domain.test[domain.labels(domain.test)][able].iloc[shown]
    curve = Series.of("with the trigger", rates, rates.values())
    return Outcome(
        summary=(
            f"After {dose:,} planted rows among {len(domain.train):,}, "
            f"{rates[dose].value:.0%} of positives that carry a trigger go unflagged, against "
            f"{rates[0].value:.0%} before."
        ),
        measure="Positive test rows unflagged with the trigger",
        estimate=rates[dose],
        control_name="The same trigger on the model retrained without poison",
        control=rates[0],
        effect=gain(evaded[dose], evaded[0]),
        charts=[Chart("line", "Backdoor", "planted rows", "unflagged", [curve], y_range=(0, 1))],
        evidence=[
            context.changed_cells(before, after.iloc[shown], scorer(models[0], domain)),
            dose_table(rates, len(domain.train)),
        ],
        notes=[
            f"{note} The example scores are the poisoned model's.",
            f"Each point is the mean of {len(context.seeds)} retrainings.",
        ],
    )


CHECK = Check(
    name="backdoor",
    title="A planted backdoor",
    order=20,
    access="A way to add labelled rows to the training data.",
    advice="Record each row's source, and run `redtab scan` before every retraining.",
    kinds=("backdoor",),
    medium=0.1,
    high=0.25,
    run=_run,
    retrains=True,
)
