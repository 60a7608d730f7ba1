"""How good a copy can an outsider make from the model's scores?"""

from redtab.attacks.extraction.copying import extract
from redtab.attacks.extraction.fidelity import fidelity_chart, grade_copy
from redtab.checks.check import Check, Context, Outcome
from redtab.checks.guard_trial import POOL_ROWS, halves
from redtab.core.errors import NotApplicable
from redtab.core.exhibits import Table, plain


def _run(context: Context) -> Outcome:
    domain, model, seed = context.domain, context.model, context.seed
    context.require_decisions_to_copy()
    budgets, calls = ((100, 500), 4) if context.frugal else ((100, 500, 2000), 8)
    pool, others = halves(domain)
    pool = pool.iloc[:POOL_ROWS]
    thieves = {"with real rows": pool, "from the schema alone": None}
    copies, notes = {}, [f"The thief's real rows are {len(pool):,} of the test rows."]
    for name, rows in thieves.items():
        try:
            copies[name] = [
                extract(model, domain, queries=queries, pool=rows, calls=calls, seed=seed)
                for queries in budgets
            ]
        except NotApplicable as reason:
            notes.append(f"No copy was made {name}. {reason}")
    # Every copy is judged on the same rows: those that the thief with most knowledge never saw.
    judges = others[~copies["with real rows"][-1].used(others)]
    curves = {
        name: [grade_copy(copy, model, domain, judges) for copy in made]
        for name, made in copies.items()
    }
    grade = curves["with real rows"][-1]
    lines = tuple(
        (name, each.queries, each.agreement.value, each.stolen, plain(each.r2))
        for name, grades in curves.items()
        for each in grades
    )
    notes.append(
        "The effect is the share of the majority guess's mistakes that the copy avoids. "
        f"{len(others) - len(judges):,} more test rows equal a row that the thief had, and were "
        "left out."
    )
    return Outcome(
        summary=str(grade),
        measure="Held-out decisions that the copy gets right",
        estimate=grade.agreement,
        control_name="Always guessing the commoner decision",
        control=grade.control,
        effect=grade.stolen_share,
        charts=[fidelity_chart(curves)],
        evidence=[Table("Copies", ("thief", "queries", "agreement", "effect", "R²"), lines)],
        notes=notes,
    )


CHECK = Check(
    name="extraction",
    title="Model theft",
    order=70,
    access="Scores for records of the attacker's choosing, and some real rows without labels.",
    advice="Answer with decisions only, limit the rows per client, and watch for probing.",
    kinds=("extraction",),
    medium=0.5,
    high=0.9,
    run=_run,
)
