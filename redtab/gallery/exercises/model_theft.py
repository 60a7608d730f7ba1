# %% [markdown]
# # Exercises: stealing a model

# %%
from scipy import stats

import redtab as rt

page = rt.course.Page("model-theft-exercises", quick=False, seed=0)
statuses = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
guesses = dict.fromkeys(statuses, stats.norm()) | {"LIMIT_BAL": stats.expon(500, 1_000_000)}
guesses |= dict.fromkeys(["PAY_AMT1", "PAY_AMT2", "PAY_AMT4"], stats.expon(0, 80_000))
domain = page.load("credit", quick_rows=6_000).select(guesses)
model = rt.models.train("monotone", domain, seed=page.seed)

# %% [markdown]
# ## Two calls
#
# The credit lesson's assignment: you may call the bank's model twice. Use the first call to steal a
# tree, build adversarial rows from the tree alone, and use the second call to test them. The rows
# are 50 rejected customers', and here any input may be changed.
#
# **Predict.** What share of the rows that fool the tree will also fool the bank's model?
#
# **Run.**

# %%
free = rt.domains.from_frames(
    *(rows[[*domain.features, domain.target]] for rows in (domain.train, domain.test)),
    target=domain.target,
)
rejected = domain.test[rt.models.assess(model, domain).flagged].head(50)
oracle = rt.Oracle(model, free, budget=10_000 + len(rejected))

copy = rt.attacks.extract(
    oracle, free, queries=10_000, guesses=guesses, kind="tree", depth=4, calls=1, seed=page.seed
)
assert copy.tree is not None
page.show(copy.tree.root)
crafted = rt.attacks.evade_copy(copy, free, rejected)
approved = oracle(crafted.examples) < oracle.threshold

assert oracle.calls == 2
page.say(
    f"In {oracle.calls} calls, {crafted.broken().sum()} of {len(rejected)} rows were changed, and "
    f"the bank approves a share of {rt.rate(approved)}. Unchanged, it approves none."
)

# %% [markdown]
# **Explain.** Which columns did the search change? Could a real customer change them?

# %% tags=["answer"]
page.show(crafted.leverage(), "The columns that the examples change")
honest = rt.attacks.transfer_examples(copy, model, domain, rejected, seed=page.seed)
page.say(f"With only the changes that a customer could make: {honest}")

# %% [markdown] tags=["answer"]
# A leaf's score is an average over the guessed rows in it, and a real customer may be riskier than
# those. An example transfers only if the split that it crosses is large enough to cover that gap.
# The largest splits are on payment history, which a customer cannot rewrite.

# %% [markdown]
# ## Good guesses or none?
#
# **Predict.** With 1,000 queries each, who makes the better copy: a thief with the lesson's
# guesses, or one who knows only each column's range?
#
# **Run.**

# %%
grades = {}
for name, known in {"the lesson's guesses": guesses, "the ranges alone": None}.items():
    stolen = rt.attacks.extract(model, domain, queries=1_000, guesses=known, seed=page.seed)
    grades[name] = rt.attacks.grade_copy(stolen, model, domain)
    page.say(f"From {name}: {grades[name]}")

# %% [markdown]
# **Explain.** Compare the guessed payments with `domain.train.describe()`.

# %% tags=["answer"]
winner = max(grades, key=lambda name: grades[name].r2)
page.say(
    f"The copy from {winner} has the higher R². The guesses put the median payment at "
    f"{guesses['PAY_AMT1'].median():,.0f}; customers' is {domain.train['PAY_AMT1'].median():,.0f}."
)

# %% [markdown] tags=["answer"]
# A copy is good only where it was shown answers. A confident guess on the wrong scale spends the
# queries where no customer is. Spreading them over every order of magnitude cannot miss so badly.

# %%
page.finish()
