"""Seeded damage to a table gives finite features or a ValueError, and never any other error."""

import random
import re
from datetime import date

import numpy as np
import polars as pl
import pytest

from nearkin.tables import Encoder, decide, read, write

FRAME = pl.DataFrame(
    {
        "id": range(12),
        "size": [n / 4 for n in range(12)],
        "cost": [f"${n},200.50" for n in range(12)],
        "day": [date(2024, 1, 10 + n) for n in range(12)],
        "note": ["a, b", 'say "hi"', "é\nè"] * 4,
        "kind": ["x", "y"] * 6,
    }
)
PIECES = [
    *(bytes([byte]) for byte in b',;\t|"\n\r \0.-=9\xff'),
    *(
        piece.encode()
        for piece in ["\ufeff", "NA", "1e400", "²", "٣", "Total", "31/02/2024", "0000-00-00", "^x$"]
    ),
    b"," * 50,
    b"\n" * 3,
    b"9" * 400,
]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(len(data) + 1)
        end = at + rng.choice([0, 0, 1, 1, 5, 40, len(data) * (rng.random() < 0.3)])
        data[at:end] = rng.choice([*PIECES, b"", data[rng.randrange(len(data) + 1) :][:30]])
    return bytes(data)


def flip(data, rng):
    data = bytearray(data)
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


@pytest.mark.filterwarnings("ignore::nearkin.tables.TableWarning")
@pytest.mark.parametrize(
    "suffix, harm, rounds", [(".csv", damage, 200), (".xlsx", flip, 40), (".parquet", flip, 60)]
)
def test_damaged_files(tmp_path, suffix, harm, rounds):
    write([FRAME], path := tmp_path / f"a{suffix}")
    clean, trained = path.read_bytes(), decide(read(path), "kind")
    refused = 0
    for seed in range(rounds):
        path.write_bytes(harm(clean, random.Random(seed)))
        try:
            table = read(path)
            schema = decide(table, len(table.columns)) if seed % 3 else trained
            values = schema.values(table)
            assert np.isfinite(Encoder.fit(schema.columns, values).transform(values)).all()
            assert len(schema.targets(table)) == len(table.frame) == len(table.lines)
        except ValueError as error:
            assert type(error) is ValueError and re.search(r"a\.\w+|column|target", str(error)), seed
            refused += 1
    assert 0 < refused < rounds
