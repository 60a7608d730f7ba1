# %% [markdown]
# # Hardening a model against evasion
#
# A model can be forbidden to reward the attacker's moves, or be trained on the attacker's examples.
# Each hardened model is then attacked afresh, by someone who has a copy of it.

# %% tags=["parameters"]
DOMAIN = "credit"  # or "flows", "nsl-kdd"
QUICK = False
SEED = 0

# %%
from functools import partial

import pandas as pd

import redtab as rt

page = rt.course.Page("hardening", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=4_000)
budget = 3.0
attack = partial(rt.attacks.evade, budget=budget)
plain = rt.models.train("xgboost", domain, seed=SEED, n_estimators=40 if QUICK else 100)

# %% [markdown]
# ## Three defenses
#
# *Monotone constraints* let the score move only one way with a column. They can follow the data,
# which removes the model's quirks. Or they can oppose the threat: if an attacker can only raise a
# column, then raising it may never lower the score.
#
# *Adversarial retraining* attacks the training rows, adds the examples with their true label, and
# repeats.

# %%
rounds, count = (2, 200) if QUICK else (8, 1000)
monotone = partial(rt.defenses.monotone_constraints, plain, domain, seed=SEED)
models = {
    "plain": plain,
    "monotone with the data": monotone("data"),
    "monotone against the threat": monotone("threat"),
    "adversarially retrained": rt.defenses.adversarial_retraining(
        plain, domain, attack, rounds=rounds, count=count, seed=SEED
    ),
}

# %% [markdown]
# ## Attack them again
#
# The attacker may spend three typical deviations. A positive row is *missed under attack* if the
# model never flagged it, or if the attack unflags it. That keeps a model from looking robust by
# flagging almost nobody.

# %%
results = rt.defenses.compare_hardening(models, domain, attack, count=count, seed=SEED)
bars = {"no attack": results["missed"], "under attack": results["missed under attack"]}
title = "Positive test rows that go unflagged"
page.plot("bar", title, "model", "share", bars, controls=["no attack"])
page.show(results.drop(columns="missed"), "What each defense buys, and its price on clean rows")

for name, row in results.iloc[1:].iterrows():
    saved = row["saved"]
    effect = "makes no clear difference under attack"
    if saved.above_zero:
        effect = f"catches another {saved.value:.0%} of the positives under attack"
    elif saved.high < 0:
        effect = f"misses another {-saved.value:.0%} of the positives under attack"
    page.say(f"The model “{name}” {effect}. Its AUC changes by {row['AUC change']:+.3f}.")

# %% [markdown]
# ## At any budget
#
# A defense may only move the weak spot a little further away. So lift the budget, and count the
# flagged rows for which the search proves that no change at all is enough.

# %%
proofs = []
for model in models.values():
    clean = rt.models.assess(model, domain)
    caught = domain.test[clean.flagged & clean.positive].head(60 if QUICK else 300)
    found = rt.attacks.evade(model, domain, caught)
    cost = found.table["cost"].median()
    proofs.append((len(caught), found.broken().sum(), found.proved_safe().sum(), cost))
columns = ["flagged rows", "broken", "proved safe", "median cost"]
unlimited = pd.DataFrame(proofs, results.index, columns)
page.show(unlimited, "With no limit on the cost")

# %% [markdown]
# ## What this does not show
#
# Constraints against the threat ignore honest changes too: a customer who really pays more gets no
# credit for it. They also do nothing for a column that can move both ways. Each model is trained
# once, so the intervals cover the choice of test rows, and not that of training rows.

# %%
page.record(results=results.to_dict("index"), unlimited=unlimited.to_dict("index"))
page.finish()
