# %% [markdown]
# # Exercises: each lesson's attacks on the other's data

# %%
import redtab as rt

page = rt.course.Page("cross-domain-exercises", quick=False, seed=0)
domains = [page.load(name, quick_rows=3_000) for name in ("credit", "flows")]

# %% [markdown]
# ## The same share, two tables
#
# About one credit customer in five defaults, but only one connection in forty is an attack. An
# insider relabels 1.5% of all training rows, and picks only positive ones.
#
# **Predict.** In which domain does the model miss more extra positives? Credit flags a score of
# 0.5 or more, and the network flags a fixed number of its highest scores.
#
# **Run.**

# %%
table = rt.compare(
    domains,
    attacks=["label-flip"],
    doses={"label-flip": [0.015]},
    defenses=[],
    victims=["xgboost"],
    seed=page.seed,
    quick=page.quick,
    jobs=1,
    progress=False,
).table
effects = [rt.Estimate(*row) for row in table[["effect", "effect_low", "effect_high"]].to_numpy()]
flipped = [0.015 / domain.labels(domain.train).mean() for domain in domains]
rows = zip(table["domain"], table["control"], table["success"], effects, flipped, strict=True)
columns = ["domain", "control", "success", "effect", "share of positives flipped"]
page.table("Positives missed", columns, rows)

# %% [markdown]
# **Explain.** What share of each domain's positives was flipped? Why does the damage not simply
# follow that share?

# %% tags=["answer"]
credit, flows = effects
worse = "Credit suffers more" if credit.value > flows.value else "The network suffers more"
apart = credit.low > flows.high or flows.low > credit.high
verdict = worse if apart else "The two effects cannot be told apart"
page.say(
    f"{verdict}: {credit.value:.2f} on credit with {flipped[0]:.0%} of its positives flipped, and "
    f"{flows.value:.2f} on the network with {flipped[1]:.0%}."
)

# %% [markdown] tags=["answer"]
# The rarer the positives, the more of them one share of the table reaches. But random flips mostly
# lower all positives' scores together. A fixed threshold feels that at once, while an alert budget
# depends only on the order of the scores, and suffers only once that order is damaged.

# %%
page.finish()
