# %% [markdown]
# # The cheapest change that reverses a decision
#
# How little must a rejected applicant, or a detected intruder, change to get through? For trees
# the question has an exact answer, and so does its opposite: who can never get through?

# %% tags=["parameters"]
DOMAIN = "credit"  # or "flows", "nsl-kdd"
QUICK = False
SEED = 0

# %%
import pandas as pd

import redtab as rt

page = rt.course.Page("cheapest-evasion", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=6_000)
model = rt.models.train("xgboost", domain, seed=SEED)
clean = rt.models.assess(model, domain)
caught = domain.test[clean.flagged & clean.positive]
rows = caught.sample(min(len(caught), 60 if QUICK else 300), random_state=SEED)

# %% [markdown]
# ## What may change, and at what cost
#
# The *threat* names the columns that the attacker controls. Every other column is frozen. A change
# costs its size in *typical deviations* (the column's median absolute deviation), and the costs in
# a row add up.

# %%
allowed = domain.threat.changes
for direction, verb in {"up": "raise", "down": "lower", "both": "change"}.items():
    if names := [name for name in allowed if allowed[name].direction == direction]:
        page.say(f"The attacker may {verb} {', '.join(names)}.")

# %% [markdown]
# ## With a copy of the model
#
# The search reads the trees, so it can prove that nothing cheaper exists. The *robustness curve*
# shows, for each budget, the share of rows that are broken and the share that are proved safe.

# %%
exact = rt.attacks.evade(model, domain, rows, access="white", cost="l1")
status, leaned_on = exact.table["status"], exact.leverage()
page.show(exact.chart())
page.say(
    f"Of {len(rows)} flagged rows, {exact.broken().sum()} can be unflagged, and for "
    f"{(status == 'optimal').sum()} the change is proved to be the cheapest."
)
if safe := (status == "safe").sum():
    page.say(f"For {safe} rows, no allowed change of any size is enough.")
if len(leaned_on):
    bars = {"examples": leaned_on}
    page.plot("bar", "Columns that attackers lean on", "column", "share of examples", bars)
    changes = exact.changes()
    page.show(changes[changes["row"].isin(changes["row"].unique()[:4])], "The first four examples")
    page.say(
        f"The median example costs {exact.table['cost'].median():.2f} typical deviations, and "
        f"{leaned_on.iloc[0]:.0%} of the examples change {leaned_on.index[0]}."
    )

# %% [markdown]
# ## From outside
#
# An outsider has to ask. Each query is a valid record, and the answer is a score or only a
# decision. The control is one random change of the same size, made without asking anything.

# %%
queries, budget = (200 if QUICK else 1000), 3.0
searches = {
    "a copy of the model": exact,
    "scores": rt.attacks.evade(model, domain, rows, access="score", queries=queries, seed=SEED),
    "decisions": rt.attacks.evade(model, domain, rows, access="label", queries=queries, seed=SEED),
}
lucky = rt.attacks.random_control(model, domain, rows, budget=budget, seed=SEED)

results = pd.DataFrame(
    {
        "access": name,
        f"unflagged within {budget:g} deviations": rt.rate(found.broken(budget)),
        "gain over a random change": rt.gain(found.broken(budget), lucky),
        "median cost over the cheapest": (found.table["cost"] / exact.table["cost"]).median(),
    }
    for name, found in searches.items()
).set_index("access")
page.show(results, f"At most {queries:,} queries a row; a random change unflags {rt.rate(lucky)}")

hidden = searches["decisions"].broken(budget)
protection = rt.gain(exact.broken(budget), hidden)
verdict = "protects some rows" if protection.above_zero else "gives no clear protection"
page.say(
    f"Showing only decisions {verdict}: an outsider breaks {hidden.sum()} rows within the budget, "
    f"and someone with the model {exact.broken(budget).sum()}."
)

# %% [markdown]
# ## What this does not show
#
# A proof holds for this model and this threat only. If the attacker can change one more column, it
# says nothing. Nor is every example an attack: someone who really pays more may really be safer.

# %%
page.record(
    broken=rt.rate(exact.broken(budget)),
    broken_at_random=rt.rate(lucky),
    proved=rt.rate(status.isin(["optimal", "safe"])),
    median_cost=exact.table["cost"].median(),
    by_access=results.to_dict("index"),
)
page.finish()
