"""Runs the benchmarks, and exits with 1 if an answer is wrong or a limit is missed."""

import argparse
import sys

from benchmarks import (
    accuracy,
    beyond_exact,
    densities,
    held_out,
    memory,
    mixtures,
    neighbors,
    peaks,
    racing,
    shards,
    smoothers,
    startup,
    tuning,
)
from benchmarks.wide import growth, interfaces, paths

if __name__ == "__main__":
    parts = {
        "races": lambda: racing.run(
            [
                race
                for race in neighbors.RACES + beyond_exact.RACES + densities.RACES + smoothers.RACES
                if options.only in race.name
            ]
        ),
        "startup": startup.run,
        "large-file": startup.run_large_file,
        "tuning": tuning.run,
        "memory": memory.run,
        "accuracy": accuracy.run,
        "indexes": beyond_exact.run_indexes,
        "prototypes": beyond_exact.run_prototypes,
        "mixtures": mixtures.run,
        "held-out": held_out.run,
        "shards": shards.run,
        "peaks": peaks.run,
        "growth": lambda: growth.run(options.only),
        "paths": lambda: paths.run(options.only),
        "interfaces": lambda: interfaces.run(options.only),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--part", choices=parts, action="append", help="run this part (default: all)"
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="run the races or jobs whose name has this text"
    )
    options = parser.parse_args()
    passed = True
    for part in options.part or parts:
        passed &= parts[part]()
        print()
    sys.exit(not passed)
