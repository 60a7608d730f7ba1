# %% [markdown]
# # Exercises: adversarial examples from scores alone

# %%
import redtab as rt

page = rt.course.Page("credit-adversarial-exercises", quick=False, seed=0)
statuses = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
payments = ["PAY_AMT1", "PAY_AMT2", "PAY_AMT4"]
domain = page.load("credit").select(["LIMIT_BAL", *statuses, *payments])
model = rt.models.train("monotone", domain, seed=page.seed, tree_method="exact")

# %% [markdown]
# ## Only what a customer controls
#
# Take 30 real customers whom the model rejects. Search once over their three payments, and once
# over their two latest statuses.
#
# **Predict.** How many does each search get approved?
#
# **Run.**

# %%
rejected = domain.test[rt.models.assess(model, domain).flagged][domain.features].head(30)
approved = {}
for name, columns in {"payments": payments, "statuses": statuses[:2]}.items():
    grids = rt.attacks.even_grids(domain.train[columns], points=6, schema=domain.schema)
    sweeps = [rt.attacks.grid_search(model, rejected.loc[[row]], grids) for row in rejected.index]
    approved[name] = [sweep.scores.min() < 0.5 for sweep in sweeps]
rates = [(name, rt.rate(hits)) for name, hits in approved.items()]
page.table("Rejected customers who get through", ["searched", "approved"], rates)

# %% [markdown]
# **Explain.** Which of the two results should worry the bank?

# %% tags=["answer"]
page.say(
    f"Changing payments gets {sum(approved['payments'])} of 30 approved, and changing statuses "
    f"{sum(approved['statuses'])}."
)

# %% [markdown] tags=["answer"]
# A customer can change payments but not statuses, so only the first figure measures an outsider,
# and paying more is what the bank wants anyway. The second measures an insider who can edit
# records. A result means little until it says who may change what.

# %%
page.finish()
