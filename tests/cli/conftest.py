from pathlib import Path
from types import SimpleNamespace

import pytest

import nearkin
from nearkin.cli import main, terminal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a folder that holds copies of the examples."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal, "LOG_SECONDS", float("inf"))
    for name in ("cities.csv", "iris.csv"):
        Path(name).write_bytes((EXAMPLES / name).read_bytes())

    def run(command, *more):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def cities_model(tmp_path_factory):
    """The path of a model of the cities' languages: k = 3, with nothing else tuned."""
    path = tmp_path_factory.mktemp("models") / "cities.nearkin"
    plain = {"k": 3, "scale": "none", "metric": "euclidean", "weights": "uniform"}
    nearkin.fit(EXAMPLES / "cities.csv", "language", **plain).save(path)
    return path
