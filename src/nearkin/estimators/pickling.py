"""Estimators' pickles, which must open in every later release."""

from typing import Any

from sklearn.base import BaseEstimator

from nearkin.search.storage import with_version, without_version


class VersionedEstimator(BaseEstimator):
    """Pickles as its public name, a version and its attributes, which are plain values or public objects.

    Renaming an attribute, or changing its meaning, needs a new `PICKLE_VERSION` and a migration here.
    """

    def __getstate__(self) -> dict[str, Any]:
        return with_version(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(without_version(state))
