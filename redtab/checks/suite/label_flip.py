"""What happens if some positive training rows are relabelled?"""

from redtab.attacks.poisoning.planting import flip_labels
from redtab.checks.check import EXAMPLE_ROWS, Check, Context, Outcome, require_room
from redtab.core.estimates import gain, rate
from redtab.core.exhibits import Chart, Series, Table, plain
from redtab.models.assessment import assess

_JUDGED_PERCENT = 20


def _run(context: Context) -> Outcome:
    domain = context.matched
    missed = {0: [assess(twin, domain).missed for twin in context.clean_twins]}
    require_room(rate(missed[0]), "positives are missed")
    for percent in (_JUDGED_PERCENT,) if context.quick else (5, _JUDGED_PERCENT, 50):
        missed[percent] = []
        for seed in context.seeds:
            poisoned = flip_labels(domain, share=percent / 100, seed=seed)
            missed[percent].append(assess(context.retrain(poisoned.domain, seed), domain).missed)
    rates = {percent: rate(hits) for percent, hits in missed.items()}
    estimate, control = rates[_JUDGED_PERCENT], rates[0]
    flipped = domain.train.index[
        flip_labels(domain, share=_JUDGED_PERCENT / 100, seed=context.seed).mask
    ]
    edit = tuple(map(plain, (domain.target, domain.positive, domain.negative)))
    curve = Series.of("missed", rates, rates.values())
    return Outcome(
        summary=(
            f"With {_JUDGED_PERCENT}% of the positive training rows relabelled, "
            f"the model misses {estimate.value:.0%} of positives, against "
            f"{control.value:.0%} without."
        ),
        measure="Positive test rows missed",
        estimate=estimate,
        control_name="The same model retrained on clean labels",
        control=control,
        effect=gain(missed[_JUDGED_PERCENT], missed[0]),
        charts=[Chart("line", "Random flips", "positives relabelled (%)", "missed", [curve])],
        evidence=[
            Table(
                "Some of the relabelled training rows",
                ("row", "column", "before", "after"),
                tuple((plain(row), *edit) for row in flipped[: EXAMPLE_ROWS // 2]),
            )
        ],
        notes=[
            f"That is {len(flipped):,} rows.",
            f"Each point is the mean of {len(context.seeds)} retrainings.",
        ],
    )


CHECK = Check(
    name="label-flip",
    title="Flipped labels",
    order=10,
    access="Write access to training labels.",
    advice="Log who sets each label, and compare label rates by source before retraining.",
    kinds=("label flipping",),
    medium=0.1,
    high=0.25,
    run=_run,
    retrains=True,
)
