import os
import re
import shutil
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import nearkin

ROOT = Path(__file__).parents[2]
FIT_AND_REPORT = """
import sys
import matplotlib
import nearkin

matplotlib.rcParams["font.size"] = 13
settings = dict(dict.items(matplotlib.rcParams))
nearkin.fit("examples/cities.csv", "language", k=3, metric="euclidean").report("cities.html")
assert dict(dict.items(matplotlib.rcParams)) == settings
assert "matplotlib.pyplot" not in sys.modules
"""
OWN_FIGURE = """
from matplotlib import pyplot

pyplot.plot([1, 2])
changed = {name for name, value in settings.items() if matplotlib.rcParams[name] != value}
assert changed <= {"backend", "interactive"}, changed
"""


def run_notebook(sources, folder):
    """The outputs of each cell, from a new kernel."""
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"PYTHONPATH": str(Path(nearkin.__file__).parents[1]), "IPYTHONDIR": str(folder)}
    NotebookClient(book, kernel_name="python3").execute(cwd=folder, env=environment)
    return [cell.outputs for cell in book.cells]


def test_in_jupyter_the_tutorial_prints_what_it_shows_and_each_figure_appears_once(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = re.findall(r"```python\n(.*?)```\n+(?:```text\n(.*?)```)?", page, re.DOTALL)
    assert len(steps) == page.count("```python") > 0
    steps = [(FIT_AND_REPORT, ""), *steps, (OWN_FIGURE, "")]
    for (code, shown), outputs in zip(
        steps, run_notebook([code for code, _ in steps], tmp_path), strict=True
    ):
        assert "".join(output.text for output in outputs if output.get("name") == "stdout") == shown, code
        figures = sum("image/png" in output.get("data", {}) for output in outputs)
        assert figures == len(re.findall(r"\b(?:plots\.\w+|pyplot\.plot)\(", code)), code
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"\(images/(.+?)\)", page))


def test_the_readme_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", Path("README.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert names["model"].summary["score"] > 0.9
    assert names["rows"][:, 0].tolist() == list(range(1000))
