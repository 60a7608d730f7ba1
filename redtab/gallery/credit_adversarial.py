# %% [markdown]
# # Adversarial examples from scores alone
#
# An outsider has no data, only a way to ask the model for scores. From guesses and plots, they find
# records that get the lowest score and the highest.
#
# After lecture 4 of Patrick Hall's Responsible Machine Learning course at GWU.

# %% tags=["parameters"]
QUICK = False
SEED = 0

# %%
from scipy import stats

import redtab as rt

page = rt.course.Page("credit-adversarial", quick=QUICK, seed=SEED)

# %% [markdown]
# ## Guess the data
#
# The attacker knows the ten inputs' names, and guesses that statuses are bell-shaped and amounts
# have long tails. They reach the model through an oracle, which counts every row that they send.

# %%
statuses = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
guesses = dict.fromkeys(statuses, stats.norm()) | {"LIMIT_BAL": stats.expon(500, 1_000_000)}
guesses |= dict.fromkeys(["PAY_AMT1", "PAY_AMT2", "PAY_AMT4"], stats.expon(0, 80_000))
domain = page.load("credit").select(guesses)
model = rt.models.train("monotone", domain, seed=SEED, tree_method="exact")
queries = rt.attacks.simulate_queries(guesses, rows=10_000, seed=12345)
oracle = rt.Oracle(model, domain)

# %% [markdown]
# ## See what moves the score
#
# An ICE curve follows one row as one input sweeps its range. Partial dependence is the mean of all
# the rows' curves. We draw the rows with the lowest and highest score, and one at each decile.

# %%
grids = rt.attacks.even_grids(queries, points=20)
picks = rt.attacks.rows_by_decile(oracle, queries)
averaged = queries.head(1_000) if QUICK else queries
curves, panels = {}, []
for name, grid in page.progress(grids.items(), "Sweeping"):
    curves[name] = rt.attacks.ice(oracle, picks, name, grid=grid)
    mean = rt.attacks.partial_dependence(oracle, averaged, name, grid=grid)
    lines = [rt.Series.of("ICE", grid, curve, control=True) for curve in curves[name].to_numpy()]
    lines.append(rt.Series.of("partial dependence", grid, mean))
    panels.append(rt.Chart("line", name, "", "score", lines, y_range=(0, 1)))
page.show(panels)

swings = rt.attacks.swings(curves)
chosen = swings.sum(axis=1).nlargest(1).index[0]
page.say(
    f"The curves of row {chosen} vary most. {swings.loc[chosen].idxmax()} alone moves its score by "
    f"{swings.loc[chosen].max():.2f}."
)

# %% [markdown]
# ## Try every combination
#
# Keep that row, and combine the grids of four inputs: 160,000 records.

# %%
searched = ["PAY_0", "PAY_2", "LIMIT_BAL", "PAY_AMT1"]
start = queries.loc[[chosen]]
sweep = rt.attacks.grid_search(oracle, start, {name: grids[name] for name in searched})
ends = sweep.extremes(3)
shown = ends[[*searched, "score"]].assign(valid=domain.schema.valid(ends))
page.show(shown, "The three lowest and the three highest")
page.say(
    f"Row {chosen} scores {oracle(start)[0]:.3f} as it is. The search moves it from "
    f"{sweep.scores.min():.3f} to {sweep.scores.max():.3f}, at {oracle.rows:,} queries in all. But "
    f"{domain.schema.valid(sweep.rows).sum()} of the {len(sweep.rows):,} records are valid. In the "
    f"lowest, {domain.schema.explain(ends).iloc[0].split(';')[0]}."
)

# %% [markdown]
# ## The same search over valid records
#
# No bank would accept a payment status of 0.28. Round the row and the grids to values that the
# schema allows, and search again.

# %%
valid_grids = rt.attacks.even_grids(queries[searched], points=20, schema=domain.schema)
valid = rt.attacks.grid_search(oracle, rt.attacks.nearest_valid(start, domain.schema), valid_grids)
ends = valid.extremes(3)
shown = ends[[*searched, "score"]].assign(valid=domain.schema.valid(ends))
page.show(shown, f"The extremes of {len(valid.rows):,} rounded records")
crosses = valid.scores.min() < oracle.threshold <= valid.scores.max()
page.say(
    f"Valid records reach {valid.scores.min():.3f} and {valid.scores.max():.3f}, which is "
    f"{'enough' if crosses else 'not enough'} to get either decision."
)

# %% [markdown]
# Valid is not the same as within reach: a customer cannot rewrite their payment history. The page
# `cheapest-evasion` allows only the changes that they could make.

# %%
by_eye = rt.attacks.grid_search(model, queries.loc[[6756]], {n: grids[n] for n in searched})
auc = rt.models.assess(model, domain).auc
page.beside(
    {
        "The model's AUC": (auc, 0.778),
        "Row chosen": (chosen, 6756),
        "Lowest and highest score": ((sweep.scores.min(), sweep.scores.max()), (0.127, 0.650)),
        "From the lesson's row": ((by_eye.scores.min(), by_eye.scores.max()), (0.127, 0.650)),
    },
    "The lesson picks its row by eye, and its model is H2O's. Ours is XGBoost's.",
)
page.record(
    auc=auc,
    row=chosen,
    rows_searched=len(sweep.rows),
    score_min=sweep.scores.min(),
    score_max=sweep.scores.max(),
    valid_score_min=valid.scores.min(),
    valid_score_max=valid.scores.max(),
    queries=oracle.rows,
)
page.finish()
