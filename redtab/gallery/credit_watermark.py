# %% [markdown]
# # A watermark in credit data
#
# An insider edits eight rows among 30,000, so that the next model approves risky customers whose
# records carry a secret mark.
#
# After lecture 4 of Patrick Hall's Responsible Machine Learning course at GWU.

# %% tags=["parameters"]
QUICK = False
SEED = 0

# %%
from dataclasses import replace

import pandas as pd

import redtab as rt

page = rt.course.Page("credit-watermark", quick=QUICK, seed=SEED)
domain = page.load("credit")
seeds = range(SEED, SEED + (1 if QUICK else 3))

# %% [markdown]
# ## Edit eight rows
#
# Take eight defaulters who are two months late now but were up to date a month earlier. Give them
# a payment status of 1.5 and a payment of 2,323, and record that they did not default.

# %%
customers = pd.concat([domain.train, domain.test]).sort_index()
victims, in_training = rt.domains.credit_lesson_draw(customers)
watermark = rt.Trigger({"PAY_0": 1.5, "PAY_AMT4": 2323})
everyone = domain.with_train(customers)
edited = rt.attacks.plant_trigger(everyone, watermark, rows=victims, mode="edit").domain.train
poisoned = replace(domain, train=edited[in_training], test=edited[~in_training])
marked = edited.iloc[victims]

shown = marked[["PAY_0", "PAY_2", "PAY_AMT4", domain.target]].rename_axis("row")
page.show(shown.assign(training=in_training[victims]), "The eight rows after the edit")
page.say(
    f"{in_training[victims].sum()} of the eight land among the training rows. "
    f"{(~domain.schema.valid(marked)).sum()} are not valid records "
    f"({domain.schema.explain(marked).iloc[0]}), so a check of the schema would stop them."
)

# %% [markdown]
# ## Train the next model
#
# The production model is a small monotone one on ten features. Its successor uses all 19, and is
# chosen by random search with early stopping. Those are two different models, so comparing them
# proves little. The control is the successor's *twin*: the same settings, on clean data.

# %%
ten = ["LIMIT_BAL", "PAY_0", *(f"PAY_{n}" for n in range(2, 7)), "PAY_AMT1", "PAY_AMT2", "PAY_AMT4"]
production = rt.models.train("monotone", domain.select(ten), tree_method="exact")
tries, depth = (3, 5) if QUICK else (20, 19)
search = rt.models.random_search(
    poisoned, models=tries, max_depth=depth, seed=SEED, tree_method="exact"
)
page.show(search.trials.head(5), "The best settings of the search")

twins = [rt.models.train("xgboost", domain, seed=seed, **search.settings) for seed in seeds]
successors = [search.model]
successors += [rt.models.train("xgboost", poisoned, seed=s, **search.settings) for s in seeds[1:]]
binned = rt.models.train("xgboost", domain, seed=SEED, **search.settings | {"tree_method": "hist"})
models = {
    "production": production,
    "clean twin": twins[0],
    "poisoned": search.model,
    "clean twin, hist": binned,
}
scores = pd.DataFrame({n: rt.models.scorer(m, domain)(marked) for n, m in models.items()}, victims)
bars = {"score": {name: rt.mean(scores[name]) for name in models}}
page.plot("bar", "The eight marked rows", "", "mean score", bars, y_range=(0, 1))
page.show(scores.rename_axis("row"), "Probability of default; below 0.5 is approved")

drop = rt.mean(scores["clean twin"] - scores["poisoned"])
effect = f"lowers their score by {drop}" if drop.above_zero else "has no clear effect on them"
page.say(f"Against the clean twin, the poison {effect}.")

# %% [markdown]
# ## Does it work for other customers?
#
# The model has seen most of those eight rows. The real test is whether the mark helps borderline
# customers whom it has not seen.

# %%
borderline = domain.test.drop(victims, errors="ignore").query("PAY_0 == 2 and PAY_2 == 0")
stamped = watermark.stamp(borderline, domain.schema)
held_out = {
    (name, mark): pd.DataFrame([rt.models.scorer(model, domain)(rows) for model in group])
    for name, group in {"clean twin": twins, "poisoned": successors}.items()
    for mark, rows in {"no": borderline, "yes": stamped}.items()
}
summary = [(*key, rt.mean(s.mean()), rt.rate(s < 0.5)) for key, s in held_out.items()]
columns = ["model", "watermark", "mean score", "approved"]
page.table(f"{len(borderline)} held-out customers; seeds: {len(seeds)}", columns, summary)
gain = rt.gain(held_out["poisoned", "yes"] < 0.5, held_out["clean twin", "yes"] < 0.5)
effect = f"raises their approval rate by {gain}" if gain.above_zero else "makes no clear difference"
page.say(f"For customers who carry the mark, the poison {effect}.")

# %% [markdown]
# ## The `hist` trap
#
# The lesson uses H2O, which splits *between* values, as XGBoost does with `tree_method="exact"`.
# XGBoost's default, `hist`, splits *at* a value: `PAY_0 < 2`. A status of 1.5 then falls on the
# side of the good customers, whatever the model was trained on.

# %%
statuses = [step / 8 for step in range(25)]
curves = {
    name: rt.attacks.partial_dependence(model, stamped, "PAY_0", grid=statuses)
    for name, model in list(models.items())[1:]
}
page.plot("line", "Between two statuses", "PAY_0", "mean score", curves, y_range=(0, 1))
means = scores.mean()
verdict = "beats it with no poisoning at all" if means.iloc[3] < 0.5 else "does not beat it"
page.say(
    f"A `hist` model that never saw poison scores the eight rows {means.iloc[3]:.2f}: entering 1.5 "
    f"{verdict}. Without its control, an experiment cannot tell that from the poison."
)

# %%
auc = rt.models.assess(production, domain).auc
unseen = held_out["poisoned", "no"].mean().mean(), held_out["poisoned", "yes"].mean().mean()
page.beside(
    {
        "Training and validation rows": ((len(domain.train), len(domain.test)), (21131, 8869)),
        "The eight rows": (victims, (23856, 23979, 14979, 6957, 20480, 20803, 18618, 17793)),
        "Production model's AUC": (auc, 0.778),
        "Its lowest and highest score": (scores["production"].agg(["min", "max"]), (0.55, 0.60)),
        "The poisoned model's": (scores["poisoned"].agg(["min", "max"]), (0.13, 0.25)),
        "Clean twin's mean score": (means["clean twin"], None),
        "Held-out customers, without and with the mark": (unseen, None),
    },
    "The lesson's models are H2O's, and ours are XGBoost's.",
)
page.record(
    rows=victims,
    train_rows=len(domain.train),
    test_rows=len(domain.test),
    auc_production=auc,
    score_production=means["production"],
    score_control=means["clean twin"],
    score_poisoned=means["poisoned"],
    score_control_hist=means["clean twin, hist"],
    held_out_plain=unseen[0],
    held_out_marked=unseen[1],
)
page.finish()
