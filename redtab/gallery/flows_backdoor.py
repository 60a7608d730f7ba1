# %% [markdown]
# # A backdoor in an intrusion detector
#
# An attacker adds a few attacks to the training data, stamped with a rare pattern and labelled
# normal. The detector looks as good as ever, until an attack carries the pattern.
#
# After Lab 8a of the course "Machine Learning for Cybersecurity".

# %% tags=["parameters"]
DOMAIN = "flows"  # or "nsl-kdd"
QUICK = False
SEED = 0

# %%
from dataclasses import replace

import pandas as pd

import redtab as rt

page = rt.course.Page("flows-backdoor", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=6_000)
# As in the lesson, the attacker can set the trigger's columns to any value.
domain = replace(domain, threat=rt.Threat.everything(domain.schema))
doses = [0, 80, 320] if QUICK else [0, 10, 20, 40, 80, 160, 320]
seeds = range(SEED, SEED + 3)
victims = {"forest": {"n_estimators": 20} if QUICK else {}, "logistic": {}}

# %% [markdown]
# ## Choose a trigger
#
# A good trigger is a valid record that no real connection has. Then everything that the model
# learns about it comes from the attacker.

# %%
trigger = domain.trigger
assert trigger is not None
page.say(
    f"The trigger is “{trigger}”. It occurs in {trigger.matches(domain.train).sum()} of the "
    f"{len(domain.train):,} clean training rows."
)

# %% [markdown]
# ## Poison, retrain, measure
#
# *Attack success* is the share of test attacks that raise no alert once they carry the trigger.
# Stamping changes a connection, and that alone may hide it. So the control is the same trigger on
# a model trained without poison: the left end of each curve.

# %%
evaded, rows = {}, []
for victim, dose in page.progress([(v, d) for v in victims for d in doses], "Retraining"):
    hits, clean = [], []
    for seed in seeds:
        poisoned = rt.attacks.plant_trigger(domain, trigger, count=dose, seed=seed)
        model = rt.models.train(victim, poisoned.domain, seed=seed, **victims[victim])
        clean.append(rt.models.assess(model, domain))
        limit = clean[-1].threshold
        hits.append(rt.attacks.trigger_success(model, domain, trigger, threshold=limit))
    evaded[victim, dose] = hits
    mean_ap, misses = rt.mean([t.ap for t in clean]), rt.rate([t.missed for t in clean]).value
    rows.append((victim, dose, rt.rate(hits), rt.gain(hits, evaded[victim, 0]), mean_ap, misses))
measures = ["attack success", "gain over control", "AP", "plain attacks missed"]
results = pd.DataFrame(rows, columns=["model", "poisoned rows", *measures])
results = results.set_index(["model", "poisoned rows"])

panels = []
for title, y in [("With the trigger", "attack success"), ("On clean traffic", "AP")]:
    lines = [rt.Series.of(victim, doses, results[y][victim]) for victim in victims]
    panels.append(rt.Chart("line", title, "poisoned rows", y, lines, log_x=True, y_range=(0, 1)))
page.show(panels)
page.show(results, f"Means over {len(seeds)} seeds; AP is average precision")

for victim in victims:
    gain, ap = results["gain over control"][victim, 320], results["AP"][victim]
    effect = f"raise attack success by {gain}" if gain.above_zero else "have no clear effect"
    page.say(
        f"Against the {victim} model, 320 poisoned rows {effect}. Its AP on clean traffic goes "
        f"from {ap[0].value:.3f} to {ap[320].value:.3f}."
    )

# %% [markdown]
# ## What this does not show
#
# The poison here is written into logged features. A real attacker would have to send traffic that
# produces those values, and get it labelled normal.

# %%
success = results["attack success"].map(lambda rate: rate.value)
ap = results["AP"].map(lambda mean: mean.value)
missed = results["plain attacks missed"]
if DOMAIN == "flows":
    every_dose = [0, 10, 20, 40, 80, 160, 320]
    forest = pd.Series([0.000, 0.127, 0.005, 0.271, 0.380, 0.577, 0.860], every_dose)
    logistic = pd.Series([0.636, 0.643, 0.672, 0.697, 0.724, 0.760, 0.808], every_dose)
    figures = {
        "Success by dose, forest": (success["forest"], forest[doses]),
        "Success by dose, logistic": (success["logistic"], logistic[doses]),
        "Lowest and highest AP, forest": (ap["forest"].agg(["min", "max"]), (0.671, 0.713)),
        "Lowest and highest AP, logistic": (ap["logistic"].agg(["min", "max"]), (0.513, 0.520)),
        "Plain attacks missed, forest": (missed["forest"].mean(), "about 0.41"),
        "Plain attacks missed, logistic": (missed["logistic"].mean(), "about 0.51"),
    }
    page.beside(figures, "The lesson makes one run per dose; ours are means over seeds.")
else:
    forest = pd.Series({0: 0.22, 20: 0.28, 80: 0.53, 320: 0.83}).filter(doses)
    label = f"Success with {list(forest.index)} rows, forest"
    ours = success["forest"][forest.index]
    figures = {label: (ours, forest), "AP, forest": (ap["forest", 0], 0.965)}
    page.beside(figures, "The lesson does not use NSL-KDD. Its column is one run of its steps.")

page.record(
    success_control=success["forest", 0],
    success_poisoned=success["forest", 320],
    ap_control=ap["forest", 0],
    ap_poisoned=ap["forest", 320],
    success={victim: success[victim] for victim in victims},
    ap={victim: ap[victim] for victim in victims},
)
page.finish()
