# %% [markdown]
# # Two filters against the backdoor
#
# The defender suspects poison but does not know the trigger. Two well-known filters rank the rows
# labelled normal. Do they find the poison, and does removing their suspects close the backdoor?
#
# After Lab 8a of the course "Machine Learning for Cybersecurity".

# %% tags=["parameters"]
DOMAIN = "flows"  # or "nsl-kdd"
QUICK = False
SEED = 0

# %%
from dataclasses import replace
from typing import Any

import pandas as pd

import redtab as rt

page = rt.course.Page("flows-filters", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=6_000)
# As in the lesson, the attacker can set the trigger's columns to any value.
domain = replace(domain, threat=rt.Threat.everything(domain.schema))
seeds = range(SEED, SEED + 3)
forest: dict[str, Any] = {"n_estimators": 20 if QUICK else 150}
epochs, folds = (20, 3) if QUICK else (200, 5)

trigger = domain.trigger
assert trigger is not None
small, large = (rt.attacks.plant_trigger(domain, trigger, count=n, seed=SEED) for n in (80, 320))

# %% [markdown]
# ## The spectral signature
#
# If a network has learnt a backdoor, the poison may stand apart in its last hidden layer (Tran, Li
# and Madry 2018). Centre that layer for the rows labelled normal, and score each row by its squared
# projection on the top singular vector. We assume 80 poisoned rows, and remove 1.5 times as many.

# %%
clean_net, net, large_net = (
    rt.models.train("perceptron", data, seed=SEED, max_iter=epochs)
    for data in page.progress([domain, small.domain, large.domain], "Training")
)
net_control, net_success = (
    rt.rate(rt.attacks.trigger_success(model, domain, trigger)) for model in (clean_net, net)
)
spectral = rt.defenses.spectral_signature(small.domain, remove=120, model=net)
rank = spectral["score"].rank(ascending=False)[small.mask].median()
page.say(
    f"The trigger beats the poisoned perceptron at a rate of {net_success}, and its clean twin at "
    f"{net_control}. The filter catches {spectral['flagged'][small.mask].sum()} of the 80 poisoned "
    f"rows. Their median rank is {rank:,.0f} of {spectral['score'].count():,}."
)

# %% [markdown]
# ## The out-of-fold check
#
# Score each row with a forest that never saw it, and remove the 120 rows labelled normal that look
# most like attacks. The catch: the other folds hold poison too, and teach the forest that the
# trigger is normal. Look also at which honest rows go.

# %%
by_folds = rt.defenses.out_of_fold(small.domain, remove=120, folds=folds, seed=SEED, **forest)
honest = small.domain.train[by_folds["flagged"] & ~small.mask]
mistyped = honest[{"flows": "failed_logins", "nsl-kdd": "num_failed_logins"}[DOMAIN]] > 0
losses = mistyped.groupby(honest["service"]).agg(["size", "sum"])
page.show(losses.set_axis(["rows", "with failed logins"], axis=1), "Clean rows removed")
page.say(
    f"The check catches {by_folds['flagged'][small.mask].sum()} of the 80. It also removes "
    f"{len(honest)} clean rows, {mistyped.sum()} of them with failed logins."
)

# %% [markdown]
# ## Remove, retrain, measure again
#
# Catching rows is not the aim; closing the backdoor is. The controls are a forest that saw no
# poison, and removing 120 rows at random.

# %%
at_random = rt.defenses.remove_at_random(small.domain, remove=120, seed=SEED)
filters = {"spectral": spectral, "out of fold": by_folds, "random removal": at_random}
tables = {"no poison": domain, "no filter": small.domain}
tables |= {name: rt.defenses.remove_flagged(small.domain, found) for name, found in filters.items()}
evaded, ap = {}, {}
for name, data in page.progress(tables.items(), "Retraining"):
    retrained = rt.attacks.retrain("forest", data, trigger, seeds=seeds, **forest)
    evaded[name], ap[name] = retrained.hits, retrained.ap
success = {name: rt.rate(hits) for name, hits in evaded.items()}
page.plot("bar", "After each filter", "", "attack success", {"forest": success}, y_range=(0, 1))
page.show(pd.DataFrame({"attack success": success, "AP": ap}).rename_axis("filter"), "Three seeds")

for name in ("spectral", "out of fold"):
    drop = rt.gain(evaded["no filter"], evaded[name])
    left = rt.gain(evaded[name], evaded["no poison"])
    effect = f"lowers attack success by {drop}" if drop.above_zero else "does not clearly help"
    rest = f"{left} above" if left.above_zero else "not clearly above"
    page.say(f"The {name} filter {effect}. Success is then {rest} the unpoisoned forest's.")

# %% [markdown]
# ## Four times the poison
#
# More poison makes a larger cluster, which should suit the spectral filter. But the top direction
# belongs to whatever varies most in normal traffic, so try the first five, with 480 rows removed.
# A defender who does not know the poison cannot tell which direction to trust.

# %%
data, larger = large.domain, {}
for direction in range(1, 6):
    found = rt.defenses.spectral_signature(data, remove=480, direction=direction, model=large_net)
    larger[f"spectral, direction {direction}"] = found
larger["out of fold"] = rt.defenses.out_of_fold(data, remove=480, folds=folds, seed=SEED, **forest)
larger["random removal"] = rt.defenses.remove_at_random(data, remove=480, seed=SEED)
caught = pd.Series({name: rt.rate(found["flagged"][large.mask]) for name, found in larger.items()})
page.show(caught.rename("share of poison caught").rename_axis("filter"), "320 poisoned rows")

# %% [markdown]
# ## Poison caught against rows removed

# %%
removed = [0, 40, 80, 120, 160, 320, 640, 1280, 2560]
curves = {name: rt.defenses.catch_curve(f, small.mask, removed) for name, f in filters.items()}
lines = [rt.Series.of(n, removed, curve, control="random" in n) for n, curve in curves.items()]
page.show(rt.Chart("line", "Of 80 poisoned rows", "rows removed", "caught", lines, log_x=True))

# %% [markdown]
# Both filters need the poison to stand out. Provenance does not: record where each row came from,
# and drop an untrusted source whole. The page `trigger-scan` looks for the trigger itself.

# %%
if DOMAIN == "flows":
    counts, nets = [rate.count for rate in caught], (net_control.value, net_success.value)
    after = {name: (ap[name].value, success[name].value) for name in tables}
    page.beside(
        {
            "Perceptron AP": (rt.models.assess(net, domain).ap, 0.589),
            "Its success, clean and poisoned": (nets, (0.491, 0.76)),
            "Caught of 80, spectral": (curves["spectral"][120], 0),
            "Median rank of the poison": (round(rank), 14704),
            "Caught of 80, out of fold": (curves["out of fold"][120], 40),
            "Clean rows removed with failed logins": (mistyped.sum(), 8),
            "AP and success, no filter": (after["no filter"], (0.713, 0.380)),
            "AP and success, spectral": (after["spectral"], (0.659, 0.441)),
            "AP and success, out of fold": (after["out of fold"], (0.686, 0.452)),
            "Caught of 320, directions 1 to 5": (counts[:5], (1, 0, 166, 46, 110)),
            "Caught of 320, out of fold": (counts[5], 81),
        }
    )
else:
    ours = (success["no poison"].value, success["no filter"].value)
    figures = {"Success with 0 and 80 rows, no filter": (ours, (0.22, 0.53))}
    page.beside(figures, "The lesson does not use NSL-KDD. Its column is one run of its steps.")

page.record(success=success, ap=ap, caught_of_80=curves, caught_of_320=caught, median_rank=rank)
page.finish()
