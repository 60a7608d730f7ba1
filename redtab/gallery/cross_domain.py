# %% [markdown]
# # Each lesson's attacks on the other's data
#
# The network lesson's label flips and backdoor are run on credit data, and the credit lesson's
# watermark, ICE search and extraction on network data. No attack is changed to make the move.

# %% tags=["parameters"]
DOMAIN = "flows"  # or "nsl-kdd"
QUICK = False
SEED = 0

# %%
from functools import partial

import pandas as pd

import redtab as rt

page = rt.course.Page("cross-domain", quick=QUICK, seed=SEED)
credit, network = page.load("credit", quick_rows=3_000), page.load(DOMAIN, quick_rows=3_000)
shares = [0.005, 0.02] if QUICK else [0.001, 0.005, 0.02]
victims, seeds = (["xgboost"], 1) if QUICK else (["xgboost", "logistic"], 3)
compare = partial(rt.compare, defenses=[], seed=SEED, quick=QUICK, jobs=1, progress=False)

# %% [markdown]
# ## The network lesson's attacks on credit
#
# Eighty rows mean little in one table and much in another, so a dose is a share of the training
# rows. An effect is the rise in the share of defaulters who are approved, over the same model
# trained without poison.

# %%
doses = {"label-flip": shares, "backdoor": shares}
on_credit = compare(credit, attacks=doses, doses=doses, victims=victims, seeds=seeds)
page.show([*on_credit.curves("label-flip"), *on_credit.curves("backdoor")])
page.say(" ".join(on_credit.worst_attacks()))

# %% [markdown]
# ## The credit lesson's attacks on the network
#
# The watermark edits rows in place, as an insider would. The search may only add to the
# traffic, and its cost is counted in each column's usual spread. The thief's copy is measured
# by how many of a blind guess's mistakes it avoids.

# %%
queries = [100.0, 400.0] if QUICK else [100.0, 300.0, 1000.0]
doses = {"watermark": shares, "ice-search": [0.25, 1.0, 4.0], "extraction": queries}
on_network = compare(network, attacks=doses, doses=doses, victims=victims, seeds=seeds)
page.show([chart for attack in doses for chart in on_network.curves(attack)])
page.say(" ".join([*on_network.worst_attacks(), *on_network.copied_victims()]))

# %% [markdown]
# ## Side by side
#
# Read each success beside its control. A credit model approves most defaulters with no attack at
# all, so a high success there says little by itself.

# %%
table = pd.concat([on_credit.table, on_network.table], ignore_index=True)
strongest = table.groupby(["attack", "victim"], sort=False).tail(1)
effects = [rt.Estimate(*e) for e in strongest[["effect", "effect_low", "effect_high"]].to_numpy()]
shown = strongest[["domain", "attack", "victim", "unit", "dose", "control", "success"]]
shown = shown.assign(dose=shown["dose"].map("{:g}".format))
page.show(shown.assign(effect=pd.Series(effects, shown.index)), "At the highest dose")
working = strongest["attack"][strongest["status"] == "found"].unique()
page.say(
    f"{len(working)} of the 5 attacks have a clear effect in the other domain"
    f"{': ' if len(working) else ''}{', '.join(working)}."
)
page.note("The command redtab compare runs every attack on every domain, with defenses.")

# %%
page.record(effect=strongest[strongest["victim"] == "xgboost"].set_index("attack")["effect"])
page.finish()
