"""The pages that describe the code stay true to it."""

import io
import re
from contextlib import redirect_stdout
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
    assert not any(text in page for text in ("### NearestCentroid", ".get_params", "_request", "set_output"))


def test_every_path_on_the_architecture_page_exists():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"(?<=[` ])[a-z][\w/]*(?:/|\.py|\.md)(?=`|$)", text, re.MULTILINE))
    assert {"kernels/scan/bounds.py", "search/execution/block.py", "tables/"} <= paths
    folders = (ROOT, ROOT / "src/nearkin")
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_the_architecture_page_names_every_package():
    text, source = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), ROOT / "src/nearkin"
    assert [path for path in source.glob("*/__init__.py") if f"`{path.parent.name}/`" not in text] == []


def test_the_examples_of_the_trees_run():
    page, names = (ROOT / "docs/trees.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert [rows.tolist() for rows in names["within_500_km"]] == [[0, 1], [0, 1], [2]]


def test_the_service_page_prints_what_it_shows(tmp_path, monkeypatch):
    page, names = (ROOT / "docs/service.md").read_text(encoding="utf-8"), {}
    steps = re.findall(r"```python\n(.*?)```\n+(?:```text\n(.*?)```)?", page, re.DOTALL)
    assert len(steps) == page.count("```python") > 0
    monkeypatch.chdir(tmp_path)
    for code, shown in steps:
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        assert printed.getvalue() == shown, code
