"""What the validation scripts share: their options, and a table of figures against their targets."""

import argparse
import math
import os
import sys
from pathlib import Path


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shared", type=Path, help="the directory that contains measured/ and geant4/")
    parser.add_argument("--quick", action="store_true", help="smaller samples, as in CI")
    arguments = parser.parse_args()
    if arguments.shared:
        for name in ("measured", "geant4"):
            if not (arguments.shared / name).is_dir():
                parser.error(f"--shared: {arguments.shared / name} is not a directory")
    return arguments


class Checks:
    """Prints each figure as it comes. Leaving the block ends the program with an error if any was out of range."""

    def __enter__(self) -> Checks:
        self._failed: list[str] = []
        return self

    def __call__(self, name: str, value: float, low: float = -math.inf, high: float = math.inf) -> None:
        passed = low <= value <= high
        print(f"{'pass' if passed else 'FAIL'}  {name:<72} {value:>10.5g}   in [{low:g}, {high:g}]", flush=True)
        if not passed:
            self._failed.append(name)

    def report(self, name: str, value: float) -> None:
        """A figure with no target."""
        print(f"      {name:<72} {value:>10.5g}", flush=True)

    def report_skip(self, name: str, reason: str, *, required_in_ci: bool = False) -> None:
        """Print that check `name` did not run. With `required_in_ci` and CI=true, that is a failure."""
        failed = required_in_ci and os.environ.get("CI") == "true"
        print(f"{'FAIL' if failed else 'skip'}  {name}: skipped, {reason}", flush=True)
        if failed:
            self._failed.append(f"{name} (skipped)")

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None and self._failed:
            sys.exit(f"out of range: {'; '.join(self._failed)}")
