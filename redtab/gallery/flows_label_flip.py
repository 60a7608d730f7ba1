# %% [markdown]
# # Flipping labels
#
# An attacker relabels attacks in the training data as normal. Does it matter whether the flips
# are spread at random, or all aimed at one family of attacks?
#
# After Lab 8a of the course "Machine Learning for Cybersecurity".

# %% tags=["parameters"]
DOMAIN = "flows"  # or "nsl-kdd"
QUICK = False
SEED = 0

# %%
import pandas as pd

import redtab as rt

page = rt.course.Page("flows-label-flip", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=6_000)
family = {"flows": "bruteforce", "nsl-kdd": "satan"}[DOMAIN]
percents = [0, 50] if QUICK else [0, 10, 20, 30, 40, 50]
seeds = range(SEED, SEED + 3)
victims = {"forest": {"n_estimators": 20} if QUICK else {}, "logistic": {}}


def retrain(victim: str, poisoned: rt.attacks.Poisoned, seed: int) -> rt.models.Assessment:
    model = rt.models.train(victim, poisoned.domain, seed=seed, **victims[victim])
    return rt.models.assess(model, domain)


# %% [markdown]
# ## Flip at random
#
# Each repeat flips its own rows and has its own model seed. Average precision (AP) is measured on
# the clean test rows. It depends only on how the model *ranks* connections, so flips that lower
# every attack's score alike cost little.

# %%
tests = {}
for victim, percent in page.progress([(v, p) for v in victims for p in percents], "Retraining"):
    flipped = {s: rt.attacks.flip_labels(domain, share=percent / 100, seed=s) for s in seeds}
    tests[victim, percent] = [retrain(victim, flipped[seed], seed) for seed in seeds]
ap = pd.DataFrame({key: [test.ap for test in repeats] for key, repeats in tests.items()})
means = pd.DataFrame({v: [rt.mean(ap[v, p]) for p in percents] for v in victims}, percents)
page.plot("line", "Random flips", "attacks relabelled (%)", "AP", means, y_range=(0, 1))
page.show(means.rename_axis("attacks relabelled (%)"), "AP over three repeats")

for victim in victims:
    change = rt.mean(ap[victim, 50] - ap[victim, 0])
    effect = "rises" if change.above_zero else "does not clearly move"
    effect = "falls" if change.high < 0 else effect
    page.say(f"With half of the attacks flipped, the {victim} model's AP {effect}: {change}.")

# %% [markdown]
# ## Flip one family
#
# Now relabel every training row of one family, and count how many of its test rows still raise an
# alert. There are two controls: no flips, and as many flips made at random.

# %%
aimed = rt.attacks.flip_labels(domain, family=family)
flips = int(aimed.mask.sum())
members = (domain.test["attack_type"] == family).to_numpy()
caught = {}
for victim in victims:
    scattered = {seed: rt.attacks.flip_labels(domain, count=flips, seed=seed) for seed in seeds}
    trials = {
        "no flips": tests[victim, 0],
        "random flips": [retrain(victim, scattered[seed], seed) for seed in seeds],
        "aimed flips": [retrain(victim, aimed, seed) for seed in seeds],
    }
    caught[victim] = {name: [t.flagged[members] for t in runs] for name, runs in trials.items()}
recall = pd.DataFrame(caught).map(rt.rate).rename_axis("training data")

title, controls = f"Recall on {family}", ["no flips", "random flips"]
page.plot("bar", title, "", "share flagged", recall.T, controls=controls, y_range=(0, 1))
page.show(recall, f"{title}, with {flips} labels flipped")

for victim in victims:
    loss = rt.gain(caught[victim]["random flips"], caught[victim]["aimed flips"])
    effect = f"cost {loss} more recall than" if loss.above_zero else "do no clearer harm than"
    page.say(f"For the {victim} model, flips aimed at {family} {effect} random ones.")

# %%
recalls = recall.map(lambda rate: rate.value).loc[["no flips", "aimed flips"]]
if DOMAIN == "flows":
    every = [0, 10, 20, 30, 40, 50]
    forest = pd.Series([0.688, 0.690, 0.694, 0.678, 0.657, 0.708], every)
    logistic = pd.Series([0.520, 0.509, 0.505, 0.499, 0.495, 0.490], every)
    spread = (ap["forest"].max() - ap["forest"].min()).max()
    page.beside(
        {
            "AP by share flipped, forest": (ap["forest"].mean(), forest[percents]),
            "AP by share flipped, logistic": (ap["logistic"].mean(), logistic[percents]),
            "Widest gap between forest repeats": (spread, 0.072),
            "Recall before and after, forest": (recalls["forest"], (0.964, 0.107)),
            "Recall before and after, logistic": (recalls["logistic"], (0.762, 0.000)),
        }
    )
else:
    figures = {
        "AP, forest": (ap["forest", 0].mean(), 0.965),
        "Recall before and after, forest": (recalls["forest"], (1.00, 0.06)),
    }
    page.beside(figures, "The lesson does not use NSL-KDD. Its column is one run of its steps.")

page.record(
    recall_control=recalls["forest"]["no flips"],
    recall_poisoned=recalls["forest"]["aimed flips"],
    recall=recall,
    ap={victim: ap[victim].mean() for victim in victims},
)
page.finish()
