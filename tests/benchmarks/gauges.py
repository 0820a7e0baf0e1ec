"""Ingest of a synthetic CSV file for each gauge: against pandas alone, and ten times as many.

Each gauge has its own period of daily values, and all share one table of attributes. Each side
runs in a fresh process, at the same time as the other and on the same core. Times are CPU seconds
after the imports; for the smaller set they are medians of five rounds.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks.ingest import measure, measure_together

UNITS = {"rain": "mm", "tmax": "degC", "tmin": "degC", "flow": "m3/s"}


def write_gauges(campaign, count, years):
    """Ten times `count` gauges in `all`, and `count` of them in `some`. Files share their rows."""
    random, days = np.random.default_rng(0), round(years * 365.25)
    lines = []
    for _ in range(10):
        warmth = random.normal(10, 8, days + 365)
        table = {
            "date": pd.date_range("1980-01-01", periods=days + 365),
            "rain": np.maximum(random.normal(0, 6, days + 365), 0),
            "tmax": warmth + 5,
            "tmin": warmth - 5,
            "flow": random.gamma(2, 20, days + 365),
        }
        lines.append(pd.DataFrame(table).to_csv(index=False, float_format="%.2f").splitlines(True))
    for folder in ("all", "some"):
        (campaign / folder).mkdir()
    names = [f"{number:08}" for number in range(10 * count)]
    for number, name in enumerate(names):
        path, (header, *rows) = campaign / "all" / f"{name}.csv", lines[number % len(lines)]
        if number < count:
            path.write_text(header + "".join(rows[number % 365 :][:days]))
            os.link(path, campaign / "some" / path.name)
        else:
            os.link(campaign / "some" / f"{names[number % count]}.csv", path)
    places = {"lat": random.uniform(30, 50, len(names)), "lon": random.uniform(0, 9, len(names))}
    attributes = pd.DataFrame({"station": names, "area": random.gamma(2, 300, len(names))} | places)
    attributes.to_csv(campaign / "attributes.csv", index=False)


def with_firnline(campaign, folder):
    import firnline.data.ingest.tables.reader  # noqa: F401
    from firnline.data.ingest import job
    from tests.data.ingest.jobs import job_for, plan_dataset

    yield
    settings = {"files": f"{folder}/{{station}}.csv", "variables": list(UNITS), "synthetic": True}
    settings |= {"static": "area", "static_files": "attributes.csv"}
    job.run(job_for(plan_dataset(campaign, units=UNITS | {"area": "km2"}, **settings)))


def with_pandas(campaign, folder):
    yield
    for path in sorted((campaign / folder).iterdir()):
        pd.read_csv(path, parse_dates=["date"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=671)
    parser.add_argument("--years", type=int, default=35)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        campaign = Path(folder)
        write_gauges(campaign, given.files, given.years)
        sides = with_pandas, with_firnline
        rounds = [measure_together(sides, campaign, "some") for _ in range(5)]
        (theirs, _), (ours, memory) = np.median(rounds, axis=0)
        tenfold, more_memory = measure(with_firnline, campaign, "all")
    print(f"time against pandas.read_csv alone: {ours / theirs:.2f}x (at most 1.5)")
    print(f"time for ten times the files: {tenfold / ours:.1f}x")
    print(f"memory for ten times the files: {more_memory / memory:.2f}x (at most 1.5)")
    sys.exit(not (ours <= 1.5 * theirs and more_memory <= 1.5 * memory))


if __name__ == "__main__":
    main()
