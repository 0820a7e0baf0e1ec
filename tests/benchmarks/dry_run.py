"""What an ingested, unchanged archive of many synthetic files adds to `snakemake -n`.

Times are CPU seconds, the least of three turns.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.campaigns import Campaign
from tests.data.ingest.archives import field, save

LISTING = "import glob, os; [os.stat(name) for name in sorted(glob.glob('data/*/*.nc'))]"


def ingested(path, members):
    """One file is linked under a thousand names in each member's folder."""
    campaign = Campaign.create(path)
    for member in range(members):
        first = save(field(1), path / f"data/r{member}/0.nc", "NETCDF3_CLASSIC")
        for number in range(1, 1000):
            os.link(first, first.with_name(f"{number}.nc"))
    dataset = {"files": "data/{member}/*.nc", "variables": "tas", "overlap": "first", "jobs": 1}
    campaign.configure(datasets={"many": dataset})
    campaign.run_here()
    return campaign


def seconds(run, *command):
    before = os.times()
    run(*command)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousands", type=int, default=100)
    thousands = parser.parse_args().thousands
    with tempfile.TemporaryDirectory() as folder:
        few, many = ingested(Path(folder, "few"), 1), ingested(Path(folder, "many"), thousands + 1)
        assert "Nothing to be done" in many.snakemake("-n").stdout
        sides = [
            (few.snakemake, "-n"),
            (many.snakemake, "-n"),
            (few.run, sys.executable, "-c", LISTING),
            (many.run, sys.executable, "-c", LISTING),
        ]
        turns = [[seconds(*side) for side in sides] for _ in range(3)]
    short, long, short_listing, long_listing = map(min, zip(*turns, strict=True))
    added, listing = long - short, long_listing - short_listing
    print(f"{thousands},000 more files add {added:.2f} s to a dry run of {short:.2f} s")
    print(f"over a bare glob and stat of {listing:.2f} s: {added / listing:.1f}x (at most 3)")
    sys.exit(added > 3 * listing)


if __name__ == "__main__":
    main()
