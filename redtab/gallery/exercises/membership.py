# %% [markdown]
# # Exercises: membership inference

# %%
import redtab as rt

page = rt.course.Page("membership-exercises", quick=False, seed=0)
domain = page.load("credit", quick_rows=2_000)
trees, rows = (15, 1_000) if page.quick else (30, 3_000)

# %% [markdown]
# ## Larger leaves
#
# A forest's trees grow until each leaf holds one row. Make each leaf hold at least 50.
#
# **Predict.** What happens to the members found at 1% false positives? And to the model's AUC?
#
# **Run.**

# %%
lines, seed = [], page.seed
for leaf in (1, 50):
    model = rt.models.train("forest", domain, seed=seed, n_estimators=trees, min_samples_leaf=leaf)
    found = rt.attacks.infer_membership(model, domain, rows=rows, references=4, seed=seed)
    lines.append((leaf, found.true_positives(), rt.models.assess(model, domain).auc))
page.table("Two forests", ["rows per leaf", "members found", "the model's AUC"], lines)

# %% [markdown]
# **Explain.** Did privacy cost accuracy here? Why does a leaf of one row give that row away?

# %% tags=["answer"]
(_, deep, deep_auc), (_, shallow, shallow_auc) = lines
leak = "leak less" if shallow.high < deep.low else "do not measurably leak less"
page.say(f"Larger leaves {leak}, and change the AUC by {shallow_auc - deep_auc:+.3f}.")

# %% [markdown] tags=["answer"]
# A leaf of one row repeats that row's label, even where the label was bad luck. A stranger with the
# same features would not get so sure a score. Memorising luck does not help on new rows, so less of
# it need not cost accuracy.

# %%
page.finish()
