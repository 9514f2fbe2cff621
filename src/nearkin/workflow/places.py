"""Tables under the haversine metric: coordinates are found by name, taken in degrees, and give kilometres."""

import warnings
from dataclasses import replace

import numpy as np

from nearkin.tables import Schema, Table, TableWarning
from nearkin.tables.columns.places import named_coordinates
from nearkin.tables.wording import count, listing, quote

DEGREES = "degrees"  # the scaling from degrees to radians
_EARTH_KM = 6371.0088  # the mean radius


def locate(table: Table, schema: Schema, scale: str | None) -> tuple[Schema, np.ndarray, str]:
    """Return the schema of a table's coordinates, their values, and the scaling that gives radians."""
    schema = _coordinates_only(schema)
    places = schema.values(table)
    scale = _angle_scale(places, scale)
    check_places(table, schema, places, scale)
    return schema, places, scale


def _coordinates_only(schema: Schema) -> Schema:
    """Keep the latitude and the longitude, in that order. Two columns of other names keep theirs."""
    latitudes, longitudes = named_coordinates(schema.columns)
    if len(schema.columns) == 2 and len(latitudes) + len(longitudes) < 2:
        latitudes, longitudes = ([1], [0]) if latitudes == [1] or longitudes == [0] else ([0], [1])
    pair = tuple(schema.columns[at] for at in (*latitudes, *longitudes))
    if len(latitudes) != 1 or [column.kind for column in pair] != ["number", "number"]:
        raise ValueError(
            f"haversine needs one latitude and one longitude, but the columns are {listing(schema.used)}. "
            "Choose two columns of numbers with --use."
        )
    others = set(schema.used) - {column.name for column in pair}
    return replace(schema.without(dict.fromkeys(others, "not a coordinate")), columns=pair)


def _angle_scale(places: np.ndarray, asked: str | None) -> str:
    """Return the scaling that gives radians: none if most places could be in radians already."""
    if asked not in (None, "none", DEGREES):
        raise ValueError(f"haversine takes coordinates as they are, so it cannot have the scale {asked!r}.")
    known = places[(np.abs(places) > 0).any(axis=1)]
    outside = (np.abs(known) > (np.pi / 2 + 1e-6, 2 * np.pi + 1e-6)).any(axis=1)
    return DEGREES if asked == DEGREES or 2 * outside.sum() >= max(len(known), 1) else "none"


def check_places(table: Table, schema: Schema, places: np.ndarray, scale: str) -> None:
    """Refuse a latitude beyond a pole, and warn of rows that have no place."""
    limit, unit = (90.0, "degrees") if scale == DEGREES else (np.pi / 2, "radians")
    if len(beyond := np.flatnonzero(np.abs(places[:, 0]) > limit + 1e-6)):
        cell = f"{places[beyond[0], 0]:g} in the column {quote(schema.used[0])} on {table.place(beyond[0])}"
        raise ValueError(f"{cell} is not a latitude in {unit}. Names such as lat and lon say which is which.")
    if len(unknown := np.flatnonzero(np.isnan(places).any(axis=1))):
        rows = f"{count(len(unknown), 'row lacks', 'rows lack')} a coordinate"
        problem = f"{rows}, first on {table.place(unknown[0])}; the column's median stands in for it."
        warnings.warn(problem, TableWarning, stacklevel=3)


def distance_unit(scale: str) -> float:
    """Return what a distance in a space of this scaling is multiplied by when it is shown."""
    return _EARTH_KM if scale == DEGREES else 1.0
