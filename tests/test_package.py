import os
import re
import shutil
import sys
import tomllib
from importlib.util import find_spec

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import ROOT, run_process

UV = os.environ.get("UV") or shutil.which("uv")
MANUAL_PAGES = [
    path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if "```python" in path.read_text()
]


def test_imports_are_lazy():
    script = """
import sys, nengo_rl.benchmarks.cli
assert not {"jax", "nengo", "matplotlib"} & set(sys.modules)
from nengo_rl import *
assert Agent and "tensorflow" not in sys.modules
"""
    result = run_process(sys.executable, "-c", script)
    assert result.returncode == 0, result.stderr


def test_each_lower_bound_is_the_locked_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    locked = {package["name"]: package["version"] for package in packages}
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            bounds = [specifier.version for specifier in requirement.specifier if specifier.operator in (">=", "==")]
            assert requirement.name == "nengo-rl" or bounds == [locked[canonicalize_name(requirement.name)]]


@pytest.mark.parametrize("path", sorted((ROOT / "docs/examples").glob("*.py")), ids=lambda path: path.name)
def test_example_runs(tmp_path, path):
    result = run_process(sys.executable, path, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout


@pytest.mark.parametrize("path", MANUAL_PAGES, ids=lambda path: path.name)
def test_code_in_the_manual_runs(tmp_path, path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL))
    if re.search("import_nengo_dl|encoders.images", code) and not os.environ.get("CI") and not find_spec("nengo_dl"):
        pytest.skip("nengo_dl is not installed")
    result = run_process(sys.executable, "-c", code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_works_beside_another_envs_package(tmp_path, source):
    clone, site, project = tmp_path / "clone", tmp_path / "site", tmp_path / "project"
    run_process("git", "clone", ROOT, clone, check=True)
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run_process(UV, "build", "--wheel", cwd=clone, check=True)
        (requirement,) = clone.glob("dist/*.whl")
    run_process(
        UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, requirement, check=True
    )
    (project / "envs").mkdir(parents=True)
    (project / "envs/__init__.py").write_text(
        "import gymnasium\ngymnasium.register('Own-v0', 'gymnasium.envs.classic_control:CartPoleEnv')\n"
    )
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": str(site)}}
    result = run_process(site / "bin/nengo-rl", "train", "envs:Own-v0", "--max-steps", 100, **options)
    assert result.returncode == 0, result.stderr
    assert str(site) in run_process(sys.executable, "-c", "import nengo_rl; print(nengo_rl.__file__)", **options).stdout
    assert (site / "nengo_rl/gui/scripts/stqn_gui.py.cfg").exists()
    assert (site / "nengo_rl/benchmarks/experiments/minigrid.toml").exists()
