# %% [markdown]
# # Stealing a model with one small tree
#
# One batch of made-up customers, one decision tree fitted to their scores, and an outsider can read
# the bank's lending policy. How good is the copy on real customers?
#
# After lecture 4 of Patrick Hall's Responsible Machine Learning course at GWU.

# %% tags=["parameters"]
QUICK = False
SEED = 0
DEPTH = 4

# %%
from scipy import stats
from sklearn.metrics import r2_score

import redtab as rt

page = rt.course.Page("credit-extraction", quick=QUICK, seed=SEED)

# %% [markdown]
# ## Ask once
#
# The attacker guesses a distribution for each of the ten inputs, and has 10,000 rows scored in one
# call. A regression tree fitted to the answers is the copy.

# %%
statuses = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
guesses = dict.fromkeys(statuses, stats.norm()) | {"LIMIT_BAL": stats.expon(500, 1_000_000)}
guesses |= dict.fromkeys(["PAY_AMT1", "PAY_AMT2", "PAY_AMT4"], stats.expon(0, 80_000))
domain = page.load("credit").select(guesses)
model = rt.models.train("monotone", domain, seed=SEED, tree_method="exact")
queries = rt.attacks.simulate_queries(guesses, rows=10_000, seed=12345)

oracle = rt.Oracle(model, domain, budget=len(queries))
copy = rt.attacks.surrogate_tree(queries, oracle(queries), depth=DEPTH, folds=3, seed=SEED)
page.show(copy.root)
page.show(copy.rules(), "The same tree as rules, lowest score first")

# %% [markdown]
# ## Check the copy on real customers
#
# Cross-validation says how well the tree fits the attacker's own guesses. What matters is how well
# it fits customers, whom the guesses may not resemble. Most customers are approved, so the control
# for its decisions is to give everyone the commonest one.

# %%
real = rt.models.assess(model, domain)
copied = copy(domain.test)
r2 = r2_score(real.scores, copied)
agrees = (copied >= real.threshold) == real.flagged
majority = real.flagged == (real.flagged.mean() > 0.5)
agreement = {"the copy": rt.rate(agrees), "the commonest decision": rt.rate(majority)}
fit = rt.Series.of("R²", ["its own queries", "held-out customers"], [copy.r2, r2])
decisions = rt.Series.of("R²", agreement, agreement.values())
scoring = rt.Chart("bar", "Scores", "", "R²", [fit])
agreeing = rt.Chart("bar", "Decisions on customers", "", "agreement", [decisions], y_range=(0, 1))
page.show([scoring, agreeing])

lead = rt.gain(agrees, majority)
verdict = f"{lead} more often than" if lead.above_zero else "no more often than"
page.say(
    f"The copy's R² is {copy.r2:.2f} on the queries and {r2:.2f} on customers. It matches the "
    f"model's decision at a rate of {agreement['the copy']}, which is {verdict} the control."
)
page.note(f"Valid records among the queries: {domain.schema.valid(queries).sum():,}.")

# %% [markdown]
# The lesson names membership inference and inversion as the next steps. The pages `model-theft`,
# `membership` and `serving-guards` take them, and try its countermeasures.

# %%
page.beside(
    {
        "Queries": (oracle.rows, 10000),
        "Depth": (DEPTH, 4),
        "R² on real customers": (r2, "not measured; 0.68 in one run of its steps"),
    },
    "The lesson's model is H2O's, and ours is XGBoost's.",
)
page.record(r2_queries=copy.r2, r2_real=r2, agreement=agreement, queries=oracle.rows)
page.finish()
