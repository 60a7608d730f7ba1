# %% [markdown]
# # Exercises: hardening a model against evasion

# %%
from functools import partial

import redtab as rt

page = rt.course.Page("hardening-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=4_000)
attack = partial(rt.attacks.evade, budget=3.0)
plain = rt.models.train("xgboost", domain, seed=page.seed, n_estimators=40 if page.quick else 100)
hardened = rt.defenses.adversarial_retraining(plain, domain, attack, rounds=2, seed=page.seed)

# %% [markdown]
# ## Replaying the old attack
#
# A tempting way to test a defense is to keep the examples that beat the old model, and show them to
# the new one.
#
# **Predict.** How many of the old examples still work? How many rows does a fresh attack break?
#
# **Run.**

# %%
before, after = (rt.models.assess(model, domain) for model in (plain, hardened))
rows = domain.test[before.flagged & after.flagged].head(100 if page.quick else 400)
old = attack(plain, domain, rows)
replayed = rt.models.scorer(hardened, domain)(old.examples) < after.threshold
fresh = attack(hardened, domain, rows).broken()
rates = {
    "old model, its own examples": rt.rate(old.broken()),
    "new model, the old examples": rt.rate(replayed),
    "new model, a fresh attack": rt.rate(fresh),
}
page.table("Rows that both models flag", ["test", "rows unflagged"], rates.items())

# %% [markdown]
# **Explain.** Why might the old examples fail even on a model that is no more robust?

# %% tags=["answer"]
gap = rt.gain(fresh, replayed)
verdict = "makes the defense look better than it is" if gap.above_zero else "agrees with it here"
page.say(f"Beside a fresh attack, the replay {verdict}: the difference is {gap}.")

# %% [markdown] tags=["answer"]
# A cheapest example lies just across the boundary. Any retraining moves the boundary a little, and
# leaves many such examples on the flagged side again. That says nothing about how far away the new
# boundary is. Only a fresh attack measures that.

# %%
page.finish()
