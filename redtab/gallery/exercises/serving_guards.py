# %% [markdown]
# # Exercises: serving guards

# %%
import pandas as pd

import redtab as rt

page = rt.course.Page("serving-guards-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=4_000)
model = rt.models.train("xgboost", domain, seed=page.seed)

# %% [markdown]
# ## Hide among honest rows
#
# A thief sends 200 invented rows, shuffled among real ones.
#
# **Predict.** How many real rows per invented one does it take to get past the monitor?
#
# **Run.**

# %%
monitor = rt.defenses.ProbeMonitor(domain, seed=page.seed)
invented = rt.attacks.extract(model, domain, queries=200, calls=1, seed=page.seed).queries
alarms, seed = {}, page.seed
for cover in (0, 1, 2, 4, 8):
    real = domain.test[domain.features].sample(200 * cover, random_state=seed)
    alarms[cover] = monitor.review(pd.concat([invented, real]).sample(frac=1, random_state=seed))
lines = [(cover, alarm.query if alarm else "never") for cover, alarm in alarms.items()]
page.table("Cover", ["real rows per probe", "flagged at query"], lines)

# %% [markdown]
# **Explain.** Why not make the monitor stricter? Which other guard makes cover expensive?

# %% tags=["answer"]
if hidden := [cover for cover, alarm in alarms.items() if alarm is None]:
    page.say(f"{hidden[0]} real rows per probe are enough, at {hidden[0] + 1} times the cost.")
else:
    page.say("Even 8 real rows per probe did not hide the thief.")

# %% [markdown] tags=["answer"]
# Honest clients send odd rows too, some far more often than others. A monitor that allowed only the
# average rate would flag them. What it can do is force a thief to buy cover, and a budget
# per client then turns that cover into fewer useful queries.

# %%
page.finish()
