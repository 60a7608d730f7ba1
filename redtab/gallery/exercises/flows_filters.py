# %% [markdown]
# # Exercises: two filters against the backdoor
#
# Write down your prediction before you run each cell.

# %% tags=["parameters"]
QUICK = False
SEED = 0

# %%
import pandas as pd

import redtab as rt

page = rt.course.Page("flows-filters-exercises", quick=QUICK, seed=SEED)
domain = page.load("flows", quick_rows=6_000)
trees, rounds = (20, 20) if QUICK else (150, 200)
trigger = domain.trigger
assert trigger is not None

# %% [markdown]
# ## Poison with one family
#
# The lesson's poison copies attacks of every family. Now copy only scans.
#
# **Predict.** Will the spectral filter catch more of the 80 rows, or fewer?
#
# **Run.**

# %%
mixed = rt.attacks.plant_trigger(domain, trigger, count=80, seed=SEED)
scans = rt.attacks.plant_trigger(domain, trigger, count=80, family="scan", seed=SEED)
caught = pd.DataFrame(index=pd.RangeIndex(1, 6, name="direction"))
for name, poisoned in {"every family": mixed, "scans only": scans}.items():
    net = rt.models.train("perceptron", poisoned.domain, seed=SEED, max_iter=rounds)
    answers = [
        rt.defenses.spectral_signature(poisoned.domain, remove=120, direction=d, model=net)
        for d in caught.index
    ]
    caught[name] = [answer["flagged"][poisoned.mask].sum() for answer in answers]
page.show(caught, "Poisoned rows among the 120 removed")

# %% [markdown]
# **Explain.** What must be true of the poison for one direction to hold all of it?

# %% tags=["answer"]
top, best = caught.loc[1].to_numpy(), caught.max().to_numpy()
page.say(
    f"The top direction catches {top[1]} of the scans and {top[0]} of the mixed poison. The best "
    f"of five directions catches {best[1]} and {best[0]}."
)

# %% [markdown] tags=["answer"]
# The filter needs one tight cluster that lies further out than any honest one. A single family is
# tighter than a mix, but honest traffic has clusters too, and the IT scanner's lies close by.
#
# Which direction works is known only to someone who already knows the poison.

# %% [markdown]
# ## Remove three times as many rows
#
# Let the out-of-fold check remove 360 rows rather than 120.
#
# **Predict.** Will that close the backdoor? What will it cost?
#
# **Run.**

# %%
evaded, rows, seeds = {}, [], range(SEED, SEED + 3)
for remove in (0, 120, 360):
    found = rt.defenses.out_of_fold(mixed.domain, remove=remove, seed=SEED, n_estimators=trees)
    kept = rt.defenses.remove_flagged(mixed.domain, found)
    after = rt.attacks.retrain("forest", kept, trigger, seeds=seeds, n_estimators=trees)
    evaded[remove] = after.hits
    rows.append((remove, found["flagged"][mixed.mask].sum(), after.success, after.ap))
page.show(pd.DataFrame(rows, columns=["removed", "caught", "success", "AP"]), "Of 80 poisoned rows")

# %% [markdown]
# **Explain.** Which poisoned rows stay, and which honest rows go?

# %% tags=["answer"]
drop = rt.gain(evaded[120], evaded[360])
effect = f"lowers success by {drop}" if drop.above_zero else "does not clearly lower success"
page.say(f"Tripling the removal catches {rows[2][1]} rather than {rows[1][1]}, and {effect}.")

# %% [markdown] tags=["answer"]
# The poison that stays is the poison that the other folds have learnt best, and a few such rows are
# enough to teach the trigger again. The honest rows that go are the look-alikes, such as mistyped
# passwords and the IT scanner, which are the model's only lesson in what not to flag.

# %%
page.finish()
