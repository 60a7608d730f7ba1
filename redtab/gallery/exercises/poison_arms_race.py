# %% [markdown]
# # Exercises: the poisoning arms race

# %%
import redtab as rt

page = rt.course.Page("poison-arms-race-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=3_000)

# %% [markdown]
# ## A defense with a proof
#
# A filter can always be outwitted. The partition ensemble instead proves, for each decision, how
# many poisoned rows it withstands.
#
# **Predict.** With 21 parts, what is the most that any decision can withstand? Is that enough
# against the attacks on this page?
#
# **Run.**

# %%
rows, seed = [], page.seed
for parts in [5, 21] if page.quick else [5, 21, 101]:
    ensemble = rt.defenses.partition_ensemble(domain, partitions=parts, seed=seed, n_estimators=20)
    certified = ensemble.certify(domain.test)["withstands"]
    rows.append((parts, certified.median(), certified.max(), rt.models.assess(ensemble, domain).ap))
page.table("Poisoned rows that a decision withstands", ["parts", "median", "most", "AP"], rows)

# %% [markdown]
# **Explain.** What limits the certificate? What would it cost to raise it to 150 rows?

# %% tags=["answer"]
parts, _, most, _ = rows[1]
page.say(f"With {parts} parts, no decision is certified beyond {most:.0f} rows.")

# %% [markdown] tags=["answer"]
# Each poisoned row may turn one voter, so even a unanimous vote withstands fewer rows than half
# the parts. To withstand 150 takes over 300 parts, each too small to learn much from. The proof
# covers the worst case, though: real poison is spread thinly over the parts, and does less.

# %%
page.finish()
