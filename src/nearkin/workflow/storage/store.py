"""What a model file holds, and the checks on loading it. docs/model-file.md has the format."""

from dataclasses import asdict, replace
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from nearkin import rules
from nearkin.search.execution.threads import thread_count
from nearkin.tables import Schema
from nearkin.tables.columns.calendar import CYCLES
from nearkin.tables.columns.contents import Contents
from nearkin.workflow import wording
from nearkin.workflow.fitted import Fitted
from nearkin.workflow.options import checked_count, checked_metric, checked_name
from nearkin.workflow.predictor import MOST_LISTED_CLASSES, Predictor, Settings
from nearkin.workflow.probabilities import Calibrator, Threshold
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.space import Space
from nearkin.workflow.storage import spaces
from nearkin.workflow.storage.archive import Archive, TooLargeError, check_size, pack, require
from nearkin.workflow.tuning.goal import Goal
from nearkin.workflow.validation.calibration import Calibration
from nearkin.workflow.validation.nested import HeldOut
from nearkin.workflow.voters import EmbeddedVoters

FORMAT = "nearkin-model"
VERSION = 2
_ADJUSTER = "adjuster/"
_RETURNING = "returning/"  # the folder of the arrays for later records of known subjects


def write(file: BinaryIO, fitted: Fitted) -> None:
    """Write the parts of a model."""
    document, arrays = _contents(fitted)
    ids = fitted.training.ids
    document = {
        "format": FORMAT,
        "version": VERSION,
        **document,
        "summary": fitted.summary,
        "ids": None if ids is None else ids.tolist(),
        "texts": {at: one.cells.tolist() for at, one in fitted.training.contents.items() if one.is_text},
    }
    if fitted.returning:
        document["returning"], own = _contents(fitted.returning)
        arrays |= {_RETURNING + name: array for name, array in own.items()}
    pack(file, document, arrays)


def _contents(fitted: Fitted) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    predictor = fitted.predictor
    rows, space, adjuster = predictor.rows, predictor.space, predictor.adjuster
    check_size("model's index", _index_bytes(rows, space))
    document = {
        "schema": fitted.schema.to_dict(),
        "encoder": space.encoder.to_dict(),
        "settings": asdict(predictor.settings),
        "calibration": asdict(fitted.calibration),
        "calibrator": predictor.calibrator._asdict(),
        "threshold": predictor.threshold and predictor.threshold._asdict(),
    }
    arrays = {
        "values": rows.values,
        "targets": rows.targets,
        "groups": rows.groups,
        "lines": rows.lines,
        **spaces.arrays(space),
        **(spaces.embedding_arrays(predictor.embedded.space) if predictor.embedded else {}),
        **spaces.projection_arrays(space.encoder),
        **(
            {f"{_ADJUSTER}{name}": array for name, array in spaces.arrays(adjuster).items()}
            if adjuster
            else {}
        ),
        **{
            f"held_out_{name}": array
            for name, array in fitted.held_out._asdict().items()
            if array is not None
        },
    }
    return document, arrays


def read(file: BinaryIO, name: str, n_jobs: int | None) -> Fitted:
    """Read the parts of a model, or raise a ValueError that says why the file of this name holds none."""
    thread_count(n_jobs)  # A wrong n_jobs is not the file's fault.
    try:
        archive = Archive(file)
        document = archive.document()
        require(document["format"] == FORMAT, "the format's name")
        version = checked_count("version", document["version"])
        if version <= VERSION:
            return _whole(archive, document, n_jobs)
    except (TooLargeError, MemoryError) as error:
        raise ValueError(f"{name} is too large to load. {error}".strip()) from None
    except Exception as error:  # zipfile, zlib, json and NumPy each fail in ways of their own.
        raise ValueError(f"{name} is not a nearkin model, or is damaged ({str(error)[:200]}).") from error
    raise ValueError(f"{name} has format version {version}, from a newer nearkin. Upgrade to open it.")


def _whole(archive: Archive, document: dict[str, Any], n_jobs: int | None) -> Fitted:
    fitted = _parts(archive, document, n_jobs)
    _check_summary(fitted.summary, fitted.training.classes)
    if "returning" not in document:
        return fitted
    returning = _parts(archive.folder(_RETURNING), document | document["returning"], n_jobs)
    *shared, subject = returning.schema.inputs
    fits = tuple(shared) == fitted.schema.columns and returning.target == fitted.target and subject.levels
    require(bool(fits) and len(returning.training) == len(fitted.training), "the model for known subjects")
    require(set(fitted.summary["time"]) <= set(fitted.schema.used), "the time")
    return replace(fitted, returning=returning)


def _parts(archive: Archive, document: dict[str, Any], n_jobs: int | None) -> Fitted:
    schema = Schema.from_dict(document["schema"])
    require(all(date in schema.used and cycle in CYCLES for date, cycle in schema.cycles), "a cycle")
    rows = _rows(archive, schema, document["ids"])
    encoder = spaces.read_encoder(archive, schema, document["encoder"])
    texts = {
        at: _texts(document["texts"][str(at)]) for at, c in enumerate(schema.columns) if c.kind == "text"
    }
    rows, space = replace(rows, contents=texts), spaces.read_space(archive, encoder)
    check_size("model's index", _index_bytes(rows, space))
    calibration = Calibration(**{name: float(value) for name, value in document["calibration"].items()})
    require(all(value >= 0 for value in asdict(calibration).values()), "the calibration")
    predictor = Predictor(rows, space, _settings(document["settings"], len(rows)), n_jobs)
    if predictor.settings.adjustment:
        predictor.adjuster = spaces.read_space(archive.folder(_ADJUSTER), encoder)
        require(not rows.classes and predictor.adjuster.slopes.shape[0] == 1, "the adjuster")
    if share := predictor.settings.embedding:
        require(0 < share < 1, "the embedding's share")
        embedding = spaces.read_embedding(archive, encoder)
        check_size("model's index", 8 * len(rows) * embedding.weights.direct.shape[1])
        predictor.embedded = EmbeddedVoters(rows, embedding, n_jobs)
    predictor.calibrator = Calibrator(
        **{name: float(x) for name, x in document.get("calibrator", {}).items()}
    )
    require(
        bool(np.isfinite(predictor.calibrator).all()) and predictor.calibrator.smoothing >= 0,
        "the calibrator",
    )
    if threshold := document.get("threshold"):
        predictor.threshold = Threshold(int(threshold["positive"]), float(threshold["probability"]))
        require(rows.classes == 2 and predictor.threshold.positive in (0, 1), "the threshold")
    return Fitted(schema, predictor, calibration, _held_out(archive, rows), document["summary"])


def _held_out(archive: Archive, rows: Rows) -> HeldOut:
    scored = archive.positions("held_out_rows", len(rows), None)
    held_out = HeldOut(scored, _targets(archive, "held_out_predictions", rows.classes, len(scored)))
    if "held_out_support" not in archive:
        return held_out
    listed = rows.classes * (rows.classes <= MOST_LISTED_CLASSES)
    return held_out._replace(
        support=archive.array("held_out_support", np.float64, len(scored)),
        probabilities=archive.array("held_out_probabilities", np.float64, len(scored), listed),
    )


def _index_bytes(rows: Rows, space: Space) -> int:
    return 8 * len(rows) * space.slopes.shape[0]


def _rows(archive: Archive, schema: Schema, ids: list[str] | None) -> Rows:
    assert schema.target is not None, "there is no target"
    values = archive.array("values", np.float64, None, len(schema.columns))
    count, classes = len(values), len(schema.target.levels)
    schema.target.decode(range(classes))
    for column, cells in zip(schema.columns, values.T, strict=True):
        require(not column.levels or not ((cells < 0) | (cells >= len(column.levels))).any(), "a category")
    require(ids is None or len(ids) == count, "the list of ids")
    return Rows(
        values,
        _targets(archive, "targets", classes, count),
        classes,
        archive.positions("groups", count, count),
        archive.array("lines", np.int64, count),
        None if ids is None else np.array([str(name) for name in ids], object),
    )


def _texts(cells: list[str]) -> Contents:
    return Contents.read(pl.Series(cells, dtype=pl.String), 0)[1]


def _settings(fields: dict[str, Any], rows: int) -> Settings:
    settings = Settings(**fields)
    checked_metric(settings.metric)
    checked_name("weights", settings.weights, rules.WEIGHTINGS)
    checked_name("tie_break", settings.tie_break, rules.TIE_BREAKS)
    require(checked_count("seed", settings.seed, least=0) < 2**32, "the seed")
    require(rules.search_size(checked_count("k", settings.k), settings.weights) <= rows, "k")
    return settings


def _check_summary(summary: dict[str, Any], classes: int) -> None:
    """Use the summary as a model does, so that a damaged one fails now."""
    require(len(summary.get("labels", ())) == classes, "the list of classes")
    Goal.from_summary(summary)
    for words in (wording.headline, wording.held_out, wording.classes, wording.settings):
        words(summary)


def _targets(archive: Archive, name: str, classes: int, count: int) -> np.ndarray:
    if classes:
        return archive.positions(name, classes, count)
    targets = archive.array(name, np.float64, count)
    require(bool(np.isfinite(targets).all()), name)
    return targets
