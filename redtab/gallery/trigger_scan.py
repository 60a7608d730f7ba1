# %% [markdown]
# # Find the trigger, name it, remove it
#
# The lesson's two filters ask which single rows look odd, and the backdoor survives them. The
# trigger scan asks which *rule* picks out rows whose labels are too one-sided to be luck.

# %% tags=["parameters"]
DOMAIN = "flows"  # or "nsl-kdd", "credit"
QUICK = False
SEED = 0

# %%
from dataclasses import replace

import pandas as pd

import redtab as rt

page = rt.course.Page("trigger-scan", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=3_000)
# As in the lesson, the attacker can set the trigger's columns to any value.
domain = replace(domain, threat=rt.Threat.everything(domain.schema))
seeds = range(SEED, SEED + (1 if QUICK else 3))
count = 40 if QUICK else 160

trigger = domain.trigger
assert trigger is not None
poisoned = rt.attacks.plant_trigger(domain, trigger, count=count, seed=SEED)
page.say(f"The attacker adds {count} rows with the trigger “{trigger}”.")

# %% [markdown]
# ## Scan the table
#
# The scan gets the labelled table and nothing else: no trigger, no clean sample, no count of
# poisoned rows. Its control is the same table before the attack, where it should find nothing.

# %%
columns = [*domain.features, domain.target]
before, scan = (
    rt.defenses.scan_triggers(data.train[columns], domain.target, domain.positive)
    for data in (domain, poisoned.domain)
)
page.say(f"Triggers reported in the clean table: {len(before.triggers)}.")
if scan.triggers:
    page.show(scan.table, "Triggers reported in the poisoned table")
else:
    page.say("It finds nothing in the poisoned table either: the backdoor gets through.")

# %% [markdown]
# ## Beside the lesson's filters
#
# Those filters must be told how many rows to remove. As in the lesson, they get the true count,
# times 1.5. Then each cleaned table trains a new model. The controls are a model that saw no
# poison, and removing as many rows at random.

# %%
remove, dirty = count * 3 // 2, poisoned.domain
net = rt.models.train("perceptron", dirty, seed=SEED, max_iter=15 if QUICK else 60)
filters = {
    "random removal": rt.defenses.remove_at_random(dirty, remove=remove, seed=SEED),
    "spectral": rt.defenses.spectral_signature(dirty, remove=remove, model=net),
    "out of fold": rt.defenses.out_of_fold(
        dirty, remove=remove, folds=3 if QUICK else 5, seed=SEED, n_estimators=10 if QUICK else 40
    ),
    "trigger scan": scan.flagged.to_frame(),
}
tables = {"no poison": domain, "no filter": dirty}
tables |= {name: rt.defenses.remove_flagged(dirty, found) for name, found in filters.items()}

evaded, results = {}, []
for name, data in page.progress(tables.items(), "Retraining"):
    retrained = rt.attacks.retrain("xgboost", data, trigger, seeds=seeds, subsample=0.8)
    evaded[name] = retrained.hits
    flagged = filters[name]["flagged"].to_numpy() if name in filters else poisoned.mask & False
    caught, lost = flagged[poisoned.mask].sum(), flagged[~poisoned.mask].sum()
    results.append((name, caught, lost, retrained.success, retrained.ap.value))
columns = ["filter", "poison caught", "clean rows lost", "attack success", "AP"]
table = pd.DataFrame(results, columns=columns).set_index("filter")
bars = {"XGBoost": table["attack success"]}
page.plot("bar", "After each filter", "", "attack success", bars, y_range=(0, 1))
page.show(table, f"{count} poisoned rows")

if not rt.gain(evaded["no filter"], evaded["no poison"]).above_zero:
    page.say("In this run the poison does not clearly help the attack, even with no filter.")
for name in ("spectral", "out of fold", "trigger scan"):
    left = rt.gain(evaded[name], evaded["no poison"])
    state = f"{left} above" if left.above_zero else "not clearly above"
    page.say(
        f"“{name.capitalize()}” catches {table['poison caught'][name]} of {count}. Success is then "
        f"{state} the unpoisoned model's."
    )

# %% [markdown]
# ## What this does not show
#
# This attacker did not know about the scan. The page `poison-arms-race` has one who does.

# %%
page.record(
    triggers=[str(found) for found in scan.triggers],
    triggers_in_clean_data=len(before.triggers),
    caught=table["poison caught"],
    clean_rows_lost=table["clean rows lost"],
    success=table["attack success"],
)
page.finish()
