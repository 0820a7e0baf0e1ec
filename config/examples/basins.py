"""Writes the synthetic gauges of basins.yaml: `python config/examples/basins.py`.

Each basin is a bucket that rain reaches after two days, and that drains at its own rate, which its
slope sets. The gauges begin in different years, and each has a month without readings.
"""

from pathlib import Path

import numpy as np
import pandas as pd

DAYS = pd.date_range("2001-01-01", "2005-12-31")
BASINS = 6
TRAVEL_DAYS = 2


def write(folder: Path) -> None:
    rng, attributes = np.random.default_rng(0), []
    (folder / "gauges").mkdir(parents=True, exist_ok=True)
    for number in range(BASINS):
        station, area, slope = f"0{1100 + 37 * number}", rng.integers(50, 900), rng.integers(2, 20)
        is_wet = rng.random(len(DAYS)) < 0.3 + 0.1 * np.cos(2 * np.pi * DAYS.day_of_year / 365)
        rain = np.round(is_wet * rng.gamma(1.5, 5, len(DAYS)), 1)
        flow, stored = np.empty(len(DAYS)), 10.0
        for day, amount in enumerate(np.roll(rain, TRAVEL_DAYS)):
            stored += 0.6 * amount
            flow[day] = stored * (0.1 + slope / 100)
            stored -= flow[day]
        gap = rng.integers(400, len(DAYS) - 30)
        flow[gap : gap + 30] = np.nan
        table = pd.DataFrame({"date": DAYS, "rain": rain, "flow": flow.round(2)})
        table[DAYS.year >= 2001 + number % 2].to_csv(folder / f"gauges/{station}.csv", index=False)
        attributes.append({"station": station, "area": area, "slope": slope})
    pd.DataFrame(attributes).to_csv(folder / "attributes.csv", index=False)


if __name__ == "__main__":
    write(Path(__file__).with_name("basins"))
