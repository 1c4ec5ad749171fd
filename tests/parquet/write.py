"""Writes the sample files of this folder, with pandas 3 and Polars 1."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl

HERE = Path(__file__).parent
DAYS = pd.to_datetime(["1970-01-03", "1970-01-02", None, "2024-02-01"])

frame = pd.DataFrame(
    {
        "shop": ["a", "NA", None, "Zoë"],
        "id": [2**60, 2**60 + 1, 7, 8],
        "units": pd.array([3, None, 5, 6], dtype="Int16"),
        "price": pd.array([1.5, 2.25, None, -4], dtype="Float32"),
        "cost": [Decimal("0.10"), None, Decimal("12.34"), Decimal("5.00")],
        "size": pd.Categorical(["10", "20", "10", None]),
        "open": pd.array([True, False, None, True], dtype="boolean"),
        "day": DAYS.date,
        "at": (DAYS + pd.Timedelta(hours=15)).tz_localize("Asia/Tokyo"),
        "tags": [["x"], [], None, ["y", "z"]],
    },
    index=[4, 9, 2, 7],
)
frame.to_parquet(HERE / "pandas.parquet", row_group_size=3)
pl.from_pandas(frame).write_parquet(HERE / "polars.parquet")
