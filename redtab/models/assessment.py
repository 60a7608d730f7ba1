"""How a model does on a domain's clean test rows."""

from dataclasses import dataclass
from typing import Any

from sklearn.metrics import average_precision_score, roc_auc_score

from redtab.core.arguments import checked
from redtab.core.arrays import Floats, Mask
from redtab.core.domain import Domain
from redtab.models.scoring import scorer


@dataclass(frozen=True, eq=False)
class Assessment:
    """The test rows' `scores` and labels (`positive`), and the decision rule's `threshold`."""

    scores: Floats
    positive: Mask
    threshold: float

    @property
    def flagged(self) -> Mask:
        return self.scores >= self.threshold

    @property
    def missed(self) -> Mask:
        """For each positive test row, whether it goes unflagged."""
        return ~self.flagged[self.positive]

    @property
    def ap(self) -> float:
        """Average precision."""
        return float(average_precision_score(self.positive, self.scores))

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(roc_auc_score(self.positive, self.scores))


@checked
def assess(model: Any, domain: Domain) -> Assessment:
    """Score the clean test rows, and set the model's threshold by the domain's decision rule."""
    score = scorer(model, domain)
    scores, positive = score(domain.test), domain.labels(domain.test)
    score.confirm(domain.test, scores)
    return Assessment(scores, positive, score.threshold(domain, scores))
