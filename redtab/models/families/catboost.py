"""CatBoost's estimators, which are scored and cloned but not opened."""

from typing import Any

from redtab.models.families import register
from redtab.models.families.base import Columns, is_a
from redtab.models.families.generic import Generic


@register
class CatBoost(Generic):
    @classmethod
    def recognises(cls, model: Any) -> bool:
        return is_a(model, "catboost", "CatBoost")

    def columns(self) -> Columns:
        if not (names := self.model.feature_names_):
            return super().columns()
        return Columns(None if names == list(map(str, range(len(names)))) else names, len(names))

    @classmethod
    def safe_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"allow_writing_files": False}  # By default it logs to the folder.
