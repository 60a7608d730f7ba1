"""Run under an old XGBoost, this saves small models of simulated rows with their own scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

rng, folder = np.random.default_rng(0), Path(__file__).parent
rows = pd.DataFrame({"late": rng.integers(0, 5, 80), "grade": rng.integers(1, 6, 80)})
bad = ((rows["late"] == 0) + rows["grade"] % 2 + rng.normal(0, 0.4, 80) > 0.8).astype(int)
settings = {"n_estimators": 2, "max_depth": 2, "tree_method": "hist", "enable_categorical": True}
if xgb.__version__.startswith("1.7"):
    name, given, settings["missing"] = "1.7-missing", rows, 0
else:
    name, given = "2.1-category", rows.astype({"grade": "category"})
model = xgb.XGBClassifier(**settings).fit(given, bad)
model.save_model(folder / f"{name}.json")
scores = model.predict_proba(given)[:, 1]
rows.assign(y=bad, score=scores).to_csv(folder / f"{name}.csv", index=False)
