import os
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.nengo_suite
DIRECTORY = Path(__file__).parent
EXCLUSIONS = tomllib.loads((DIRECTORY / "nengo_suite_exclusions.toml").read_text())


def run_nengo_suite(directory, *options):
    """Return the names of the test cases that passed, and of those that failed."""
    arguments = ["-m", "pytest", "-q", "-nauto", "-pno:nengo", "-pnengo_suite_plugin", "--junitxml=results.xml"]
    subprocess.run(
        [sys.executable, *arguments, "--pyargs", "nengo", *options],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(DIRECTORY)},
        check=False,
    )
    passed, failed = [], []
    for case in ElementTree.parse(directory / "results.xml").iter("testcase"):
        name = f"{case.get('classname').rpartition('.')[2]}.{case.get('name').partition('[')[0]}"
        if case.find("skipped") is None:
            (passed if case.find("failure") is None and case.find("error") is None else failed).append(name)
    return passed, failed


def test_nengo_suite_passes_except_for_the_listed_tests(tmp_path):
    passed, failed = run_nengo_suite(tmp_path, "-o", "nengo_simulator=nengo_rl.Simulator")
    assert len(passed) > 500
    assert set(failed) <= EXCLUSIONS.keys()
    assert len(passed) >= 0.99 * (len(passed) + len(failed))
