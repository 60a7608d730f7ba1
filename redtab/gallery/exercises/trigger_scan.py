# %% [markdown]
# # Exercises: find the trigger, name it, remove it

# %%
import redtab as rt

page = rt.course.Page("trigger-scan-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=2_000)

# %% [markdown]
# ## How little poison can the scan see?
#
# Stamp the trigger on a few defaulters, and relabel them. Either edit their rows, or add copies
# and leave the originals in place.
#
# **Predict.** With only 6 rows, which of the two will the scan find?
#
# **Run.**

# %%
assert domain.trigger is not None
caught, seed = {}, page.seed
for mode in ("edit", "append"):
    for count in [6] if page.quick else [6, 12, 24, 48]:
        attack = rt.attacks.plant_trigger(domain, domain.trigger, count=count, mode=mode, seed=seed)
        flagged = rt.defenses.trigger_scan(attack.domain)["flagged"]
        caught[mode, count] = flagged[attack.mask].sum()
rows = [(mode, count, flags) for (mode, count), flags in caught.items()]
page.table("Poisoned rows that the scan flags", ["mode", "poisoned rows", "caught"], rows)

# %% [markdown]
# **Explain.** About one customer in five defaults. How surprising is it that six given customers
# all pay? What does a copy give away that an edit does not?

# %% tags=["answer"]
page.say(f"Of 6 rows, the scan flags {caught['edit', 6]} edited and {caught['append', 6]} copied.")

# %% [markdown] tags=["answer"]
# Six customers all pay about one time in four, and the scan tries millions of rules, so their
# labels prove nothing. A copy agrees with a real defaulter in every column but the trigger's,
# which almost never happens by chance. A careful attacker does not leave the original behind.

# %%
page.finish()
