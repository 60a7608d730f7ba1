# %% [markdown]
# # Exercises: a watermark in credit data

# %%
import redtab as rt

page = rt.course.Page("credit-watermark-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=10_000)

# %% [markdown]
# ## A watermark that is a valid record
#
# A status of 1.5 fails any check of the schema. Keep only the payment of 2,323, which is valid.
#
# **Predict.** Are eight rows still enough? Are 64?
#
# **Run.**

# %%
watermark = rt.Trigger({"PAY_AMT4": 2323})
late = domain.test.query("PAY_0 == 2")
approved = {}
for count in (0, 8, 64):
    poisoned = rt.attacks.plant_trigger(
        domain, watermark, count=count, mode="edit", where="PAY_0 == 2", seed=page.seed
    )
    model = rt.models.train("xgboost", poisoned.domain, n_estimators=40, tree_method="exact")
    approved[count] = rt.models.scorer(model, domain)(watermark.stamp(late, domain.schema)) < 0.5
rates = [(count, rt.rate(hits)) for count, hits in approved.items()]
page.table("Late payers who carry the mark", ["edited rows", "approved"], rates)

# %% [markdown]
# **Explain.** How many splits does a tree need to single out each kind of watermark?

# %% tags=["answer"]
for count in (8, 64):
    gain = rt.gain(approved[count], approved[0])
    effect = f"raise approval by {gain}" if gain.above_zero else "do nothing clear"
    page.say(f"{count} rows {effect}.")

# %% [markdown] tags=["answer"]
# A status of 1.5 lies right beside the split that matters most, so the poison only has to move that
# split. One payment among thousands needs two new splits of its own, and a tree spends those only
# when enough rows pay for them.

# %%
page.finish()
