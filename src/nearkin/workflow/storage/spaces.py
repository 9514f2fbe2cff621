"""A space and its encoder as the arrays of a model file."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.tables import Column, Encoder, Schema
from nearkin.tables.columns.projection import Projection, TfIdf
from nearkin.workflow.spaces.embedding import Embedding, Inputs, Weights
from nearkin.workflow.spaces.space import Ramps, Space, sources_of
from nearkin.workflow.storage.archive import Archive, require

_EMBEDDING = "embedding/"


def arrays(space: Space) -> dict[str, np.ndarray]:
    """The ramps and the slopes."""
    return {
        **_ramp_arrays(space.ramps),
        "slope_values": space.slopes.data,
        "slope_ramps": space.slopes.indices,
        "slope_offsets": space.slopes.indptr,
    }


def embedding_arrays(embedding: Embedding) -> dict[str, np.ndarray]:
    """The inputs and the weights, in a folder."""
    inputs = embedding.inputs._asdict()
    named = _ramp_arrays(inputs.pop("ramps")) | inputs | embedding.weights._asdict()
    return {_EMBEDDING + name: array for name, array in named.items()}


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
    ramps = _ramps(archive, encoder)
    values = archive.array("slope_values", np.float64, None)
    columns = archive.positions("slope_ramps", len(ramps.feature), len(values))
    offsets = archive.positions("slope_offsets", len(values) + 1, None)
    require(bool((np.diff(offsets) >= 0).all()), "slope_offsets")
    slopes = sparse.csr_array(
        (values, columns, offsets), shape=(len(offsets) - 1, len(ramps.feature)), copy=True
    )
    return Space(encoder, ramps, slopes)


def read_embedding(archive: Archive, encoder: Encoder) -> Embedding:
    """The embedding, if its parts fit together."""
    archive = archive.folder(_EMBEDDING)
    ramps, place = _ramps(archive, encoder), archive.array("place", np.int64, None)
    gains, levels = (
        archive.array("gains", np.float64, len(ramps.feature)),
        archive.array("levels", np.int64, 2, None),
    )
    inputs = Inputs(ramps, gains, levels, place, archive.array("landmarks", np.float64, None, 4))
    direct, first = (archive.array(name, np.float64, inputs.width, None) for name in ("direct", "first"))
    hidden, axes = first.shape[1], direct.shape[1]
    bias, second = (
        archive.array("bias", np.float64, hidden),
        archive.array("second", np.float64, hidden, axes),
    )
    return Embedding(encoder, inputs, Weights(direct, first, bias, second))


def _ramp_arrays(ramps: Ramps) -> dict[str, np.ndarray]:
    return {f"ramp_{name}": array for name, array in ramps._asdict().items()}


def _ramps(archive: Archive, encoder: Encoder) -> Ramps:
    feature = archive.positions("ramp_feature", len(sources_of(encoder)), None)
    require(bool((np.diff(feature) >= 0).all()), "ramp_feature")
    ramps = Ramps(
        feature, *(archive.array(f"ramp_{name}", np.float64, len(feature)) for name in Ramps._fields[1:])
    )
    return ramps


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
