# %% [markdown]
# # Which serving guard is worth its price?
#
# A scoring service can refuse odd records, say less, ration its answers and watch its clients. We
# attack each guard, first blindly and then knowing that it is there, and count what it costs
# honest clients.

# %% tags=["parameters"]
DOMAIN = "credit"  # or "flows", "nsl-kdd"
QUICK = False
SEED = 0

# %%
import pandas as pd

import redtab as rt

page = rt.course.Page("serving-guards", quick=QUICK, seed=SEED)
domain = page.load(DOMAIN, quick_rows=3_000)
model = rt.models.train("xgboost", domain, seed=SEED)
guards = rt.checks.standard_guards(model, domain, budget=250, seed=SEED)

# %% [markdown]
# ## Watch the clients
#
# The monitor learns what honest traffic looks like. It flags a client whose rows are often far from
# that, or often differ from a recent row in just a few cells. A `Service` puts guards around a
# model and keeps its clients apart; a refused row is answered with NaN.

# %%
monitor = rt.defenses.ProbeMonitor(domain, seed=SEED)
service = rt.defenses.Service(model, domain, [monitor])
real = domain.test[domain.features].sample(1_000, random_state=SEED)
swept = rt.attacks.even_grids(real[list(domain.threat.changes)[:2]], schema=domain.schema)
traffic = {
    "an honest client": real,
    "a grid sweep of one row": rt.attacks.grid_search(model, real[:1], swept).rows,
    "a thief who invents rows": rt.attacks.extract(model, domain, queries=100, calls=1).queries,
}
alarms = {}
for client, rows in traffic.items():
    refused = pd.isna(service(rows, client=client)).sum()
    alarm = alarms[client] = monitor.alarm(client)
    if alarm:
        page.say(f"The monitor flags {client} at query {alarm.query}, for {alarm.reason}.")
    else:
        page.say(f"The monitor lets {client} send {len(rows):,} rows, and refuses {refused}.")

# %% [markdown]
# ## Attack each guard
#
# The unaware attacker knows only the schema. The informed one has real rows and adapts: they use
# decisions where scores are blurred, plan within the budget, and hide probes among real rows. Each
# has one account. "Together" is the budget, monitor, validation, decisions and benchmark at once.

# %%
if QUICK:
    guards = {name: guards[name] for name in ("none", "decisions only", "monitor", "together")}
sizes = {"queries": 200, "calls": 2, "queries_per_evader": 8, "members": 500} if QUICK else {}
trial = rt.checks.GuardTrial(model, domain, seed=SEED, **sizes)
table = trial.table(guards)

panels = []
for column, title, measure in [
    ("copy wrong", "Theft (longer is safer)", "decisions that the copy gets wrong"),
    ("evaded", "Evasion (shorter is safer)", "flagged rows that get through"),
]:
    rates = {who: table[f"{column}, {who}"].dropna() for who in ("unaware", "informed")}
    bars = [rt.Series.of(who, values.index, values) for who, values in rates.items()]
    panels.append(rt.Chart("bar", title, "", measure, bars))
page.show(panels)
shown = ["cost of evading", "members found", "honest rows refused", "AUC lost"]
page.show(table[shown].dropna(axis=1, how="all"), "The informed attacker, and the price")
if table["members found"].isna().all():
    page.note("Training and test rows differ here, so membership cannot be tested fairly.")

# %% [markdown]
# A guard counts as working only if its interval is clear of the one with no guard.

# %%
for attack, column, sign in [
    ("theft", "copy wrong, informed", 1),
    ("evasion", "evaded, informed", -1),
    ("membership inference", "members found", -1),
]:
    if len(results := table[column].dropna()):
        bare = results["none"]
        clear = [e.low > bare.high if sign > 0 else e.high < bare.low for e in results]
        names = ", ".join(results.index[clear]) or "none of these"
        page.say(f"Guards that measurably hinder informed {attack}: {names}.")

# %%
page.record(guards=table.T, alarms=alarms)
page.finish()
