# %% [markdown]
# # How many queries does a model survive?
#
# A thief who may ask a model about any valid record can build a copy of it. We measure how the copy
# improves with each query, and whether tricks found on the copy fool the real model.

# %% tags=["parameters"]
DOMAIN = "credit"  # or "flows", "nsl-kdd"
QUICK = False
SEED = 0

# %%
from functools import partial
from typing import Any

import redtab as rt

page = rt.course.Page("model-theft", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=4_000)
model = rt.models.train("xgboost", domain, seed=SEED)
budgets = [100, 400] if QUICK else [100, 250, 500, 1000, 2000]
calls = 3 if QUICK else 8

# %% [markdown]
# ## Three thieves
#
# The first knows only the schema. The second has a pool of real rows without labels, and the third
# has that pool but is told decisions, not scores. After a first batch, each asks mostly about
# records on which its draft copy is unsure. All are judged on real rows that none of them saw.

# %%
pool = domain.test.sample(frac=0.5, random_state=SEED)
thieves: dict[str, dict[str, Any]] = {
    "the schema alone": {},
    "real rows": {"pool": pool},
    "real rows, decisions only": {"pool": pool, "access": "label"},
}
steal = partial(rt.attacks.extract, model, domain, calls=calls, seed=SEED)
copies = {
    name: [steal(queries=queries, **knows) for queries in budgets]
    for name, knows in page.progress(thieves.items(), "Stealing")
}
best = copies["real rows"][-1]
unseen = domain.test[~best.used(domain.test)]
curves = {
    name: [rt.attacks.grade_copy(copy, model, domain, unseen) for copy in made]
    for name, made in copies.items()
}
page.show(rt.attacks.fidelity_chart(curves, "Where the copy and the model disagree"))

for name, grades in curves.items():
    enough = [grade.queries for grade in grades if grade.effect.above_zero]
    verdict = f"beats guessing at {enough[0]:,} queries" if enough else "never beats guessing"
    page.say(f"With {name}, the thief {verdict}. {grades[-1]}")

# %% [markdown]
# ## A copy that you can read
#
# One small tree is a rougher copy, but it spells out the policy.

# %%
small = steal(queries=budgets[-1], pool=pool, kind="tree", depth=3)
assert small.tree is not None
page.show(small.tree.root)
page.say(str(rt.attacks.grade_copy(small, model, domain, unseen)))

# %% [markdown]
# ## Use the copy against the model
#
# The thief runs the exact search on the copy, which costs no queries, and then tries each result
# once. The cheapest change barely crosses the copy's threshold, so it pays to aim some way past it.
# The control spends the same cost on a random valid change.

# %%
limit = 2.0 if QUICK else 0.05  # The quick copy is small, and its searches end by themselves.
transfers = {
    margin: rt.attacks.transfer_examples(
        best, model, domain, count=30 if QUICK else 100, margin=margin, seconds=limit, seed=SEED
    )
    for margin in page.progress([0.0, 1.0] if QUICK else [0.0, 0.5, 1.0, 1.5], "Searching")
}
lines = [(m, t.success, t.control, t.found.table["cost"].median()) for m, t in transfers.items()]
columns = ["margin (log-odds)", "beats the real model", "random change", "median cost"]
page.table("Examples made on the copy", columns, lines)
aimed = transfers[1.0]
verdict = "helps" if aimed.effect.above_zero else "does not measurably help"
page.say(f"With a margin of 1, the copy {verdict} an evader. {aimed}")
if cut_short := sum(each.found.table["timed_out"].sum() for each in transfers.values()):
    page.note(f"A time limit cut {cut_short} searches short, so another run may differ a little.")

# %%
page.record(
    queries=budgets,
    agreement={name: [grade.agreement for grade in grades] for name, grades in curves.items()},
    r2={name: [grade.r2 for grade in grades] for name, grades in curves.items()},
    majority_guess=curves["real rows"][-1].control,
    transfer=aimed.success,
    transfer_control=aimed.control,
)
page.finish()
