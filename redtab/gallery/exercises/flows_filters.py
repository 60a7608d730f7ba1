# %% [markdown]
# # Exercises: two filters against the backdoor

# %%
import redtab as rt

page = rt.course.Page("flows-filters-exercises", quick=False, seed=0)
domain = page.load("flows", quick_rows=6_000)
trees, rounds = (20, 20) if page.quick else (150, 200)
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
mixed = rt.attacks.plant_trigger(domain, trigger, count=80, seed=page.seed)
scans = rt.attacks.plant_trigger(domain, trigger, count=80, family="scan", seed=page.seed)
caught: dict[str, list[int]] = {"every family": [], "scans only": []}
for name, poisoned in {"every family": mixed, "scans only": scans}.items():
    net = rt.models.train("perceptron", poisoned.domain, seed=page.seed, max_iter=rounds)
    for d in range(1, 6):
        found = rt.defenses.spectral_signature(poisoned.domain, remove=120, direction=d, model=net)
        caught[name].append(found["flagged"][poisoned.mask].sum())
by_direction = zip(range(1, 6), *caught.values(), strict=True)
page.table("Poisoned rows among the 120 removed", ["direction", *caught], by_direction)

# %% [markdown]
# **Explain.** What must be true of the poison for one direction to hold all of it?

# %% tags=["answer"]
top, best = [c[0] for c in caught.values()], [max(c) for c in caught.values()]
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
evaded, rows, seeds = {}, [], range(page.seed, page.seed + 3)
found = rt.defenses.out_of_fold(mixed.domain, remove=360, seed=page.seed, n_estimators=trees)
for remove in (0, 120, 360):
    gone = found["score"].rank(ascending=False, method="first") <= remove
    kept = rt.defenses.remove_flagged(mixed.domain, gone)
    after = rt.attacks.retrain("forest", kept, trigger, seeds=seeds, n_estimators=trees)
    evaded[remove] = after.hits
    rows.append((remove, gone[mixed.mask].sum(), after.success, after.ap))
page.table("Of 80 poisoned rows", ["removed", "caught", "success", "AP"], rows)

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
