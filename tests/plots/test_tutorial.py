import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    steps = re.findall(r"```python\n(.*?)```\n+(?:```text\n(.*?)```)?", page, re.DOTALL)
    assert len(steps) == page.count("```python") > 0
    names = {}
    for code, shown in steps:
        exec(code, names)
        assert capsys.readouterr().out == shown, code
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"\(images/(.+?)\)", page))


def test_the_readme_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", Path("README.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert names["model"].summary["score"] > 0.9
    assert names["rows"][:, 0].tolist() == list(range(1000))
