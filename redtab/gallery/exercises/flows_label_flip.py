# %% [markdown]
# # Exercises: flipping labels

# %%
import redtab as rt

page = rt.course.Page("flows-label-flip-exercises", quick=False, seed=0)
domain = page.load("flows", quick_rows=6_000)
trees = 20 if page.quick else 150

# %% [markdown]
# ## Flip half of a family
#
# Flipping every brute-force label hides that family. A careful attacker flips only half of them.
#
# **Predict.** Will recall on brute force fall by half as much, by more, or by less?
#
# **Run.**

# %%
family, recall = "bruteforce", {}
members = (domain.test["attack_type"] == family).to_numpy()
for percent in (0, 50, 100):
    caught = []
    for seed in range(page.seed, page.seed + 3):
        flipped = rt.attacks.flip_labels(domain, family=family, share=percent / 100, seed=seed)
        model = rt.models.train("forest", flipped.domain, seed=seed, n_estimators=trees)
        caught.append(rt.models.assess(model, domain).flagged[members])
    recall[percent] = rt.rate(caught)
page.plot("line", "Brute force", "labels flipped (%)", "recall", {"forest": recall}, y_range=(0, 1))

# %% [markdown]
# **Explain.** What score does a brute-force row get after half the flips, and how does that compare
# with the threshold that the alert budget sets?

# %% tags=["answer"]
half, whole = (recall[0].value - recall[percent].value for percent in (50, 100))
page.say(
    f"Half of the flips cost {half:.2f} of recall and all of them {whole:.2f}: "
    f"{'less' if half < whole / 2 else 'more'} than half of the damage."
)

# %% [markdown] tags=["answer"]
# With half of its labels flipped, a brute-force row scores about half of what it did. An alert
# budget looks only at ranks, so the row stays flagged for as long as that beats nearly all normal
# traffic. Under a fixed threshold of 0.5, the same flips would cost far more.

# %%
page.finish()
