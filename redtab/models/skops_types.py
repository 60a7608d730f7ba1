"""What skops does not trust by itself, but ordinary models are made of.

A file may call any of these with arguments of its own, so none may open a file or run text.
That rules out SciPy's distributions, which execute a part of their stored state.
"""

from sklearn import metrics, model_selection

_BY_MODULE = {
    "builtins": "object range",
    "collections": "OrderedDict",
    "functools": "partial",
    "imblearn.ensemble._forest": "BalancedRandomForestClassifier",
    "imblearn.over_sampling._adasyn": "ADASYN",
    "imblearn.over_sampling._random_over_sampler": "RandomOverSampler",
    "imblearn.over_sampling._smote.base": "SMOTE SMOTENC",
    "imblearn.pipeline": "Pipeline",
    "imblearn.under_sampling._prototype_selection._random_under_sampler": "RandomUnderSampler",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier",
    "numpy": "dtype number",
    "redtab.models.encoding": "Encoder",
    "redtab.models.victims": "Victim",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._dist_metrics": "EuclideanDistance64 ManhattanDistance64",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": (
        "HalvingGridSearchCV HalvingRandomSearchCV"
    ),
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRFClassifier",
}
# All that is public in these: the metrics of a classifier, and the splitters of cross-validation.
_WHOLE_MODULES = (
    "sklearn.metrics._classification",
    "sklearn.metrics._ranking",
    "sklearn.model_selection._split",
)


def ordinary_types() -> set[str]:
    """The full names of the types and functions that a file may hold without being trusted."""
    listed = {f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names.split()}
    return listed | {
        f"{member.__module__}.{name}"
        for name, member in (vars(metrics) | vars(model_selection)).items()
        if getattr(member, "__module__", None) in _WHOLE_MODULES
    }
