# %% [markdown]
# # Exercises: a backdoor in an intrusion detector

# %%
import redtab as rt

page = rt.course.Page("flows-backdoor-exercises", quick=False, seed=0)
domain = page.load("flows", quick_rows=6_000)
trees = 25 if page.quick else 150

# %% [markdown]
# ## A trigger that ordinary traffic often has
#
# The lesson's trigger occurs nowhere in the clean data. Try one made of everyday values: `https`
# with 120 hosts.
#
# **Predict.** With 80 poisoned rows, will it gain more over its control than the rare trigger
# does, or less?
#
# **Run.**

# %%
assert domain.trigger is not None
everyday = rt.Trigger({"service": "https", "dst_host_count": 120})
clean = rt.models.train("forest", domain, seed=page.seed, n_estimators=trees)
gains, rows = {}, []
for name, trigger in {"rare": domain.trigger, "everyday": everyday}.items():
    poisoned = rt.attacks.plant_trigger(domain, trigger, count=80, seed=page.seed)
    model = rt.models.train("forest", poisoned.domain, seed=page.seed, n_estimators=trees)
    control, hits = (rt.attacks.trigger_success(m, domain, trigger) for m in (clean, model))
    gains[name] = rt.gain(hits, control)
    carriers = trigger.matches(domain.train).sum()
    rows.append((name, carriers, rt.rate(control), rt.rate(hits), gains[name]))
columns = ["trigger", "clean rows with it", "control", "success", "gain"]
page.table("Two triggers, 80 poisoned rows each", columns, rows)

# %% [markdown]
# **Explain.** Why do the two controls differ? Which trigger would a defender find more easily?

# %% tags=["answer"]
rare, common = gains["rare"], gains["everyday"]
verdict = "The two gains cannot be told apart"
if common.high < rare.low or common.low > rare.high:
    way = "less" if common.value < rare.value else "more"
    verdict = f"The everyday trigger gains {way} than the rare one"
page.say(f"{verdict}: {common.value:.2f} against {rare.value:.2f}.")

# %% [markdown] tags=["answer"]
# The control measures how much the stamp hides an attack with no poison at all. That depends on
# what the clean model already believes about those values, so each trigger needs its own control.
# A rare trigger is easier to find: every row that has it is poison. An everyday one shares its
# values with honest rows.

# %%
page.finish()
