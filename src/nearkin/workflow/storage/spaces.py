"""A space and its encoder as the arrays of a model file."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.tables import Column, Encoder, Schema
from nearkin.tables.columns.projection import Projection, TfIdf
from nearkin.workflow.spaces.space import Ramps, Space, sources_of
from nearkin.workflow.storage.archive import Archive, require


def arrays(space: Space) -> dict[str, np.ndarray]:
    """The ramps and the slopes."""
    return {
        **{f"ramp_{name}": array for name, array in space.ramps._asdict().items()},
        "slope_values": space.slopes.data,
        "slope_ramps": space.slopes.indices,
        "slope_offsets": space.slopes.indptr,
    }


def projection_arrays(encoder: Encoder) -> dict[str, np.ndarray]:
    """How each text or vector becomes features, in a folder for its column."""
    return {
        f"column_{at}/{name}": array
        for at, one in encoder.projections.items()
        for name, array in (vars(one) | (one.tf_idf._asdict() if one.tf_idf else {})).items()
        if name != "tf_idf"
    }


def read_encoder(archive: Archive, schema: Schema, document: dict[str, Any]) -> Encoder:
    """The encoder, if it suits the schema."""
    encoder = Encoder.from_dict(document)
    kinds = [(isinstance(part, tuple), part is None) for part in encoder.parts]
    require(kinds == [(bool(column.levels), column.has_contents) for column in schema.columns], "the encoder")
    rich = [(at, column) for at, column in enumerate(schema.columns) if column.has_contents]
    return replace(
        encoder, projections={at: _projection(archive.folder(f"column_{at}/"), c) for at, c in rich}
    )


def read_space(archive: Archive, encoder: Encoder) -> Space:
    """The space, if its positions are in range."""
    feature = archive.positions("ramp_feature", len(sources_of(encoder)), None)
    require(bool((np.diff(feature) >= 0).all()), "ramp_feature")
    ramps = Ramps(
        feature, *(archive.array(f"ramp_{name}", np.float64, len(feature)) for name in Ramps._fields[1:])
    )
    values = archive.array("slope_values", np.float64, None)
    columns = archive.positions("slope_ramps", len(feature), len(values))
    offsets = archive.positions("slope_offsets", len(values) + 1, None)
    require(bool((np.diff(offsets) >= 0).all()), "slope_offsets")
    slopes = sparse.csr_array((values, columns, offsets), shape=(len(offsets) - 1, len(feature)), copy=True)
    return Space(encoder, ramps, slopes)


def _projection(archive: Archive, column: Column) -> Projection:
    tf_idf = None
    if column.kind == "text":
        ngrams = archive.array("ngrams", np.int64, None)
        tf_idf = TfIdf(ngrams, archive.array("weights", np.float64, len(ngrams)))
    origin, keys = (archive.array(name, np.float64, None) for name in ("origin", "keys"))
    slopes = archive.array(
        "slopes", np.float64, len(tf_idf.ngrams) + 1 if tf_idf else column.width, len(origin)
    )
    return Projection(
        tf_idf, slopes, origin, keys, archive.array("places", np.float64, len(keys) + 1, len(origin))
    )
