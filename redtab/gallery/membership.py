# %% [markdown]
# # Was this row in the training data?
#
# A model is a little surer of the rows that it was trained on. From one score each, an outsider can
# pick out some of them with almost no false accusations.

# %% tags=["parameters"]
DOMAIN = "credit"  # or "flows", "nsl-kdd"
QUICK = False
SEED = 0

# %%
from dataclasses import replace
from functools import partial

import pandas as pd

import redtab as rt

page = rt.course.Page("membership", quick=QUICK, seed=SEED)
given = page.load(DOMAIN, quick_rows=2_000)
rows, references = (1_000, 4) if QUICK else (4_000, 6)
attack = partial(rt.attacks.infer_membership, rows=rows, references=references, seed=SEED)

# %% [markdown]
# ## First look for drift
#
# If the test rows are later or different, a model does worse on them without leaking anything. So
# every attack is also run on a copy of the model that recalls no row, and only the excess counts.
# Here we try to tell the two groups apart with no model at all. Then we deal the rows again at
# random, so that the curves below show the leak alone.

# %%
model = rt.models.train("xgboost", given, seed=SEED)
first = attack(model, given, references=0)
page.say(first.drift or f"Without the model, the two groups look alike: the AUC is {first.blind}.")

dealt = pd.concat([given.train, given.test]).sample(frac=1, random_state=SEED)
size = min(len(dealt) // 3, 10_000)
domain = replace(given, train=dealt[:size], test=dealt[size : 2 * size], split="random")
spare = dealt[2 * size :]

# %% [markdown]
# ## Two attacks
#
# The loss threshold accuses the rows that the model gets most right, but many rows are simply easy.
# The calibrated attack trains reference models with and without each row, and asks which kind the
# real score resembles. What matters is the left edge of the curve: members found with few mistakes.

# %%
victims = {"forest": {"n_estimators": 15 if QUICK else 50}, "xgboost": {}}
models, found = {}, {}
for name, settings in page.progress(victims.items(), "Attacking"):
    models[name] = rt.models.train(name, domain, seed=SEED, **settings)
    found[name] = attack(models[name], domain)
page.show([result.chart(name) for name, result in found.items()])
tables = {name: result.table().set_index("attack") for name, result in found.items()}
page.show(pd.concat(tables, names=["model"]), "Members found at 1% and 0.1% false positives")
for name, result in found.items():
    page.say(f"The {name} model. {result}")
if found["forest"].leak:
    page.show(found["forest"].most_exposed(5), "The forest's most exposed rows")

# %% [markdown]
# ## Rows that the model never saw
#
# Run the same attacks where no leak is possible: call some rows "members" that the model never saw.

# %%
control = attack(models["xgboost"], replace(domain, train=spare[:size]))
page.say(f"Rows that the model never saw. {control}")

# %% [markdown]
# ## Recover a private column
#
# Someone who knows the rest of a record and the score that it got can try each value of the missing
# column, and keep the one that gives that score. The control guesses from the other columns alone.

# %%
private = {"credit": "PAY_0", "flows": "service", "nsl-kdd": "dst_host_count"}[DOMAIN]
people = 200 if QUICK else 1_000
disclosure = rt.attacks.infer_attribute(models["xgboost"], domain, private, rows=people, seed=SEED)
page.say(str(disclosure))

# %%
page.record(
    drift=bool(first.drift),
    leak={name: result.leak for name, result in found.items()},
    found_at_1_percent={name: result.true_positives(0.01) for name, result in found.items()},
    found_at_a_tenth_percent={name: result.true_positives(0.001) for name, result in found.items()},
    control_leak=control.leak,
    control_found_at_1_percent=control.true_positives(0.01),
    attribute=disclosure,
)
page.finish()
