# %% [markdown]
# # Exercises: stealing a model with one small tree

# %%
import pandas as pd
from scipy import stats
from sklearn.metrics import r2_score

import redtab as rt

page = rt.course.Page("credit-extraction-exercises", quick=False, seed=0)
statuses = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
amounts = ["LIMIT_BAL", "PAY_AMT1", "PAY_AMT2", "PAY_AMT4"]
domain = page.load("credit").select([*statuses, *amounts])
model = rt.models.train("monotone", domain, seed=page.seed, tree_method="exact")

# %% [markdown]
# ## Two calls
#
# You may call the model twice. With the first call, steal a tree. From the tree alone, build valid
# records that should get very low and very high scores. With the second call, test them.
#
# **Predict.** How many of your 100 low and 100 high records will get the decision that you expect?
#
# **Run.**

# %%
oracle = rt.Oracle(model, domain)
guesses = dict.fromkeys(statuses, stats.norm(0, 1.5)) | dict.fromkeys(amounts, stats.expon(0, 50e3))
queries, unseen = (
    rt.attacks.nearest_valid(rt.attacks.simulate_queries(guesses, seed=seed), domain.schema)
    for seed in (page.seed, page.seed + 1)
)
copy = rt.attacks.surrogate_tree(queries, oracle(queries), depth=4)
ranked = unseen.assign(expected=copy(unseen)).sort_values("expected")
built = pd.concat([ranked.head(100), ranked.tail(100)])
tested = built.assign(score=oracle(built), aim=["approve"] * 100 + ["reject"] * 100)
worked = (tested["score"] >= oracle.threshold) == (tested["aim"] == "reject")
summary = tested.groupby("aim")[["expected", "score"]].mean()
page.show(summary.assign(worked=worked.groupby(tested["aim"]).apply(rt.rate)), "The second call")
page.note(f"Calls: {oracle.calls}. Rows sent: {oracle.rows:,}.")

# %% [markdown]
# **Explain.** Would a limit on calls have stopped you? Must the copy be accurate for this to work?

# %% tags=["answer"]
r2 = r2_score(rt.models.assess(model, domain).scores, copy(domain.test))
page.say(f"{worked.sum()} of 200 records worked, from a copy whose R² on customers is {r2:.2f}.")

# %% [markdown] tags=["answer"]
# One call can carry any number of rows, so a limit must count rows. The copy need only be right
# about its lowest and highest leaves, which is much easier than being right about every customer.

# %%
page.finish()
