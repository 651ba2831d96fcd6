import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in a process per core, where the libraries' own threads would only spin against each other.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

# Seeded, and with no deadline, since a first call may compile a kernel.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# The only skips allowed with CI=true: no installation can remove them.
HARDWARE_SKIP_REASONS = {"needs a GPU or the simulator", "needs the real compiler", "reads x86 assembly"}


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Unlike pytest's own, this path omits the test's name, which `match=` would find in any message with a path."""
    return tmp_path_factory.mktemp("tmp")


def fail_skip_in_ci(report):
    """With CI=true, a skip for a missing tool, package or data set is a failure."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in HARDWARE_SKIP_REASONS:
            report.outcome, report.longrepr = "failed", f"skipping is an error with CI=true: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))
