# %% [markdown]
# # The poisoning arms race
#
# A defense that is graded on the attack it was built for will always look good. Here every attack
# meets every defense, and the losses are shown with the wins.

# %% tags=["parameters"]
DOMAIN = "credit"  # or "nsl-kdd"
QUICK = False
SEED = 0

# %%
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import redtab as rt

page = rt.course.Page("poison-arms-race", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN).sample(*((800, 1_500) if QUICK else (5_000, 5_000)), seed=SEED)
domain = replace(domain, threat=rt.Threat.everything(domain.schema))
count = 40 if QUICK else 150
victim: dict[str, Any] = {"n_estimators": 20 if QUICK else 60, "learning_rate": 0.3}
page.note(f"We train on {len(domain.train):,} rows. The attacker may rewrite {count} of them.")

# %% [markdown]
# ## The attacks
#
# The first three stamp a trigger on positives and relabel them. The clean-label attack changes no
# label. The attack *in parts* is built against the scan: each row gets one value of a long
# trigger, so no combination stands out. The last has no trigger, and flips the labels that matter
# most. All edit rows in place, which leaves no original beside its copy.

# %%
attacks = {}
styles: list[Any] = ["rare"] if QUICK else ["rare", "common", "jitter"]
for style in styles:
    trigger = rt.attacks.choose_trigger(domain, style=style, seed=SEED)
    attacks[style] = rt.attacks.plant_trigger(domain, trigger, count=count, mode="edit", seed=SEED)
if not QUICK:
    attacks["clean label"] = rt.attacks.clean_label_backdoor(domain, count=count, seed=SEED)
long_trigger = rt.attacks.choose_trigger(domain, columns=8, seed=SEED)
attacks["in parts"] = rt.attacks.plant_in_parts(domain, long_trigger, count=count, seed=SEED)
if not QUICK:
    attacks["aimed flips"] = rt.attacks.flip_influential(domain, count=count, seed=SEED)
attacks["no attack"] = rt.attacks.Poisoned(domain, np.zeros(len(domain.train), dtype=bool))

# %% [markdown]
# ## The defenses
#
# Filters remove rows before training. For provenance, the rows come from five sources, and the
# poison all from a sixth. The partition ensemble removes nothing: it trains on disjoint parts, and
# lets them vote. A quick run keeps two of the attacks and three of the filters.

# %%
rng = np.random.default_rng(SEED)


def verdicts(attack: rt.attacks.Poisoned) -> dict[str, pd.DataFrame]:
    data, remove = attack.domain, count * 3 // 2
    found = {
        "none": rt.defenses.remove_at_random(data, remove=0),
        "perfect removal": pd.DataFrame({"flagged": attack.mask}),
        "integrity": rt.defenses.check_integrity(data),
        "out of fold": rt.defenses.out_of_fold(data, remove=remove, folds=3, n_estimators=10),
        "trigger scan": rt.defenses.trigger_scan(data),
    }
    if not QUICK:
        net = rt.models.train("perceptron", data, seed=SEED, max_iter=30)
        sources = np.where(attack.mask, 5, rng.integers(0, 5, len(data.train)))
        traced = data.with_train(data.train.assign(source=sources))
        found["spectral"] = rt.defenses.spectral_signature(data, remove=remove, model=net)
        found["clustering"] = rt.defenses.activation_clustering(data, model=net, seed=SEED)
        found["provenance"] = rt.defenses.reject_sources(traced, source="source", n_estimators=15)
    return found


# %% [markdown]
# ## Every pair
#
# Each cell is the success that the poison still adds: the share of positives that get through,
# less the share that get through a model trained on clean data. Removing an edited row does
# not bring the true one back, so the mark to aim for is *perfect removal*, which knows the poison.

# %%
clean = rt.models.train("xgboost", domain, seed=SEED, **victim)
clean_votes = None if QUICK else rt.defenses.partition_ensemble(domain, partitions=9, **victim)
cells = []
for name, attack in page.progress(attacks.items(), "Attacking"):
    passed = partial(rt.attacks.positives_passed, domain=domain, trigger=attack.trigger)
    control, fitted = passed(clean), {}
    for defense, found in verdicts(attack).items():
        # Filters that remove the same rows share one model.
        if (key := tuple(found["flagged"])) not in fitted:
            kept = rt.defenses.remove_flagged(attack.domain, found)
            fitted[key] = rt.models.train("xgboost", kept, seed=SEED, **victim)
        lost, ap = found["flagged"][~attack.mask].sum(), rt.models.assess(fitted[key], domain).ap
        cells.append((name, defense, rt.gain(passed(fitted[key]), control), lost, ap))
    if clean_votes is not None:
        votes = rt.defenses.partition_ensemble(attack.domain, partitions=9, **victim)
        added = rt.gain(passed(votes), passed(clean_votes))
        cells.append((name, "partitions", added, 0, rt.models.assess(votes, domain).ap))
results = pd.DataFrame(cells, columns=["attack", "defense", "added", "clean rows lost", "AP"])
results = results.set_index(["attack", "defense"])
names = [name for name in attacks if name != "no attack"]
rows = {name: results["added"][name].map(lambda gain: gain.value) for name in names}
page.plot("heat", "What the poison still adds", "defense", "added success", rows, y_range=(0, 1))
page.show(results.loc["no attack", ["clean rows lost", "AP"]], "Each defense's price on clean data")

for name in names:
    added = results["added"][name].copy()
    if not added["none"].above_zero:
        page.say(f"The attack “{name}” has no clear effect here, even with no defense.")
        continue
    best = added.pop("perfect removal").value
    goal = best + max(added["none"].value - best, 0) / 5
    stopped = [defense for defense, gain in added.drop("none").items() if gain.value <= goal]
    winners = f"these do: {', '.join(stopped)}" if stopped else "none does"
    page.say(
        f"The attack “{name}” adds {added['none']} to success. A defense must get four fifths "
        f"of the way to perfect removal, and {winners}."
    )
page.note("One seed per cell. The intervals cover the choice of test rows, but not retraining.")

# %%
page.record(added_success={name: results["added"][name] for name in names})
page.finish()
