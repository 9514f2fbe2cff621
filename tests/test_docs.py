"""The pages that describe the code stay true to it."""

from pathlib import Path

import pytest

from scripts import api_reference

ROOT = Path(__file__).parents[1]


def test_the_api_reference_is_up_to_date():
    if api_reference.PAGE.read_text(encoding="utf-8") != api_reference.page():
        pytest.fail("docs/api.md differs from the docstrings. Run: python scripts/api_reference.py")


def test_the_api_reference_takes_no_text_from_scikit_learn():
    page = api_reference.page()
    assert "#### KNeighborsClassifier.predict\n" in page
    assert not any(text in page for text in ("### KDTree", ".get_params", "_request", "set_output"))
