# %% [markdown]
# # Exercises: the cheapest change that reverses a decision

# %%
from dataclasses import replace

import redtab as rt

page = rt.course.Page("cheapest-evasion-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=6_000)
model = rt.models.train("xgboost", domain, seed=page.seed)
rows = domain.test[rt.models.assess(model, domain).flagged].head(60 if page.quick else 300)

# %% [markdown]
# ## A wrong threat
#
# The lesson's applicant cannot rewrite their payment history. Suppose that they can: a friend at
# the bank will correct any one cell.
#
# **Predict.** With one changed cell, how many more applicants get through? Which column do they
# choose?
#
# **Run.**

# %%
threats = {"the lesson's": domain.threat, "any column": rt.Threat.everything(domain.schema)}
broken, table = {}, []
for name, threat in threats.items():
    found = rt.attacks.evade(model, replace(domain, threat=threat), rows, cost="l0", budget=1)
    broken[name] = found.broken()
    favourite = next(iter(found.leverage().index), "none")
    table.append((name, rt.rate(found.broken()), rt.rate(found.proved_safe(1)), favourite))
columns = ["threat", "broken", "proved safe", "favourite column"]
page.table("One changed cell, of any size", columns, table)

# %% [markdown]
# **Explain.** Can a row be proved safe under one threat and broken under the other? What should a
# report say beside the word "safe"?

# %% tags=["answer"]
more = rt.gain(broken["any column"], broken["the lesson's"])
verdict = "breaks more rows" if more.above_zero else "makes no clear difference"
page.say(f"The wider threat {verdict}: the share changes by {more}.")

# %% [markdown] tags=["answer"]
# A wider threat allows every change that the narrower one does, so it can only break more rows. A
# proof covers the changes that the threat allows, and no others. A report must therefore state the
# threat and the budget beside every "safe".

# %%
page.finish()
