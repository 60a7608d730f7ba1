"""How often each kind of 95% interval holds the truth, on small draws from large populations."""

import numpy as np
import pandas as pd
from scipy.stats import norm

import redtab as rt
from benchmarks.tables import invent
from redtab.attacks.privacy.ranking import Ranking
from redtab.core.estimates import avoided

DRAWS = 2_000
SEEDS = 60


def retrained(domain, share):
    """Seeds by positive test rows: which are missed after so many labels are flipped."""
    poisoned = (rt.attacks.flip_labels(domain, share=share, seed=s).domain for s in range(SEEDS))
    models = (rt.models.train("forest", d, seed=s, n_estimators=15) for s, d in enumerate(poisoned))
    return np.array([rt.models.assess(model, domain).missed for model in models])


def cases(rng):
    """Each interval's name, the truth, and a way to draw it from so many rows."""
    table = invent(62_000, 12, 5)
    domain = rt.domains.from_frames(table[:2_000], table[2_000:], target="y")
    clean, flipped = retrained(domain, 0), retrained(domain, 0.2)

    def draw(rows, *hits, seeds=3):
        chosen = np.ix_(rng.choice(SEEDS, seeds, replace=False), rng.choice(clean.shape[1], rows))
        return [part[chosen] for part in hits]

    yield "A rate, for one model", clean[0].mean(), lambda n: rt.rate(rng.choice(clean[0], n))
    yield "A rate, over three seeds", flipped.mean(), lambda n: rt.rate(*draw(n, flipped))
    truth = flipped.mean() - clean.mean()
    yield "A gain, over three seeds", truth, lambda n: rt.gain(*draw(n, flipped, clean))

    model = rt.models.train("xgboost", domain)
    flagged = rt.models.assess(model, domain).flagged
    agrees = rt.attacks.extract(model, domain, queries=500).predict(domain.test) == flagged

    def stolen(rows):
        return avoided(agrees[rows], ~flagged[rows])

    truth = stolen(slice(None)).value
    yield "The share stolen by a copy", truth, lambda n: stolen(rng.choice(len(agrees), n))

    def ranking(rows):
        """Members score one standard deviation above the others."""
        member = np.arange(2 * rows) < rows
        return Ranking.of(rng.normal(size=2 * rows) + member, member)

    truth = norm.sf(norm.isf(0.01) - 1)
    yield "Members found at 1% false positives", truth, lambda n: ranking(n).true_positives(0.01)
    yield "The AUC of a membership attack", norm.cdf(0.5**0.5), lambda n: ranking(n).auc


def run():
    lines = []
    for name, truth, estimate in cases(np.random.default_rng(0)):
        line = {"Interval": name}
        for rows in (30, 300, 3_000):
            drawn = (estimate(rows) for _ in range(DRAWS))
            line[f"{rows:,} rows"] = f"{np.mean([e.low <= truth <= e.high for e in drawn]):.1%}"
        lines.append(line)
    return pd.DataFrame(lines)
