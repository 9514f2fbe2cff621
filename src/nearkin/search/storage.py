"""What a pickle holds: a public class name, a version, and plain values. None of it depends on our layout."""

from typing import Any

PICKLE_VERSION = 1
_VERSION_KEY = "nearkin_pickle_version"


def with_version(state: dict[str, Any]) -> dict[str, Any]:
    """Return an object's state, marked with the version of its form."""
    return state | {_VERSION_KEY: PICKLE_VERSION}


def without_version(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state that `with_version` marked, or raise a ValueError if it is too new."""
    version = state.get(_VERSION_KEY, 1)  # The first estimators had no version, but the same attributes.
    if version > PICKLE_VERSION:
        raise ValueError(f"This pickle has version {version}, from a newer nearkin. Upgrade to open it.")
    return {name: value for name, value in state.items() if name != _VERSION_KEY}
