"""Every command and Python snippet in the manual runs, and every link has a target.

A page's code blocks run in order, in a directory that contains only examples/. Slow commands run in a reduced form.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

import scintloc
from scintloc.cli.main import COMMANDS, app
from scintloc.runtime.registry import PLUGIN_GROUP
from scintloc.simulation.geant4.datasets import find_data_sets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python|yaml|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = {
    name: {flag for option in get_command(app).get_command(None, name).params for flag in option.opts} | {"--help"}
    for name in COMMANDS
}
SMALL_ARRAY = "base: yso-array\nrows: 5\ncolumns: 4\nmedium: vacuum\n"
# Regular expressions and their replacements. If an option is repeated, its last value applies.
REDUCTIONS = [
    (r"--events 100000", "--events 500"),
    (r"--device cuda", "--device cpu"),  # tests/simulation/test_cuda_engine.py runs the GPU code
    (r"--idle \S+", "--idle 0.1s"),
    (r"--budget \S+", "--budget 2s --no-estimator"),
    (r"--events \d+ --engine geant4", "--events 2 --engine geant4"),
    (r"--tune \d+", "--tune 1 --set trees=20"),
    (r"scintloc train yso-array --.*", r"\g<0> --events 5000"),
    (r"scintloc train sspd\S* --.*", r"\g<0> --events 5000 --set steps=200"),
    (r"scintloc reconstruct (?!.*--effort).*--calibration.*", r"\g<0> --effort 0.05"),
    (r"scintloc limit .*", r"\g<0> --trials 200"),
    (r"scintloc design \S+(?=.*--materials)", "scintloc design small.yaml --distance 200mm:1m --width 5cm"),
    (r"--materials tungsten,brass", "--materials brass"),
    (r"scintloc design sspd-stack", "scintloc design pair.yaml"),
    (r"--sensors 8", "--sensors 4"),
    (r"scintloc design .*", r"\g<0> --quick"),
    (r"scintloc reproduce .*", r"\g<0> --quick --replicas 1 --workers 1"),
]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_command(line):
    for pattern, replacement in REDUCTIONS:
        line = re.sub(pattern, replacement, line)
    line, _, redirection = line.partition(" > ")
    arguments = shlex.split(line)[1:]
    if {"geant4", "validate"} & set(arguments) and not all(find_data_sets().values()):
        pytest.skip("Geant4's data sets are not installed")
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if redirection:
        Path(redirection).write_text(result.stdout, encoding="utf-8")


def install_plugin(directory, monkeypatch):
    """Make the package and its entry points visible to new processes, as pip would, with no network."""
    project = tomllib.loads(Path(directory, "pyproject.toml").read_text(encoding="utf-8"))["project"]
    entries = [f"{name} = {module}" for name, module in project["entry-points"][PLUGIN_GROUP].items()]
    (metadata := Path("site/plugin-1.0.dist-info")).mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("\n".join([f"[{PLUGIN_GROUP}]", *entries]))
    for path in (directory, "site"):
        monkeypatch.setenv("PYTHONPATH", str(Path(path).resolve()), prepend=os.pathsep)


def run_shell_block(text, request):
    for line in text.replace("\\\n", " ").splitlines():
        line = re.sub(r"\s+#.*", "", line)
        program, _, arguments = line.partition(" ")
        if program == "scintloc" and not Path("site").exists():  # a plug-in must not stay registered in this process
            if "--scheduler" in line:
                line = line.replace("tcp://localhost:8786", request.getfixturevalue("cluster").scheduler_address)
            run_command(line)
        elif program == "make":  # .ci/run runs each target
            assert f"make {arguments}" in (ROOT / ".ci/run").read_text(encoding="utf-8")
        elif program == "pip":
            install_plugin(arguments.removeprefix("install "), request.getfixturevalue("monkeypatch"))
        elif program != "dask":  # the cluster fixture replaces the scheduler and its workers
            subprocess.run(line, shell=True, check=True)


@pytest.fixture
def working_directory(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    matplotlib.use("agg")
    Path("examples").symlink_to(examples)
    Path("small.yaml").write_text(SMALL_ARRAY, encoding="utf-8")
    Path("pair.yaml").write_text("base: sspd-stack\ncount: 2\n", encoding="utf-8")


@pytest.fixture
def cluster(monkeypatch):
    """A local Dask cluster, which also stands in for Slurm's."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=lambda **_: local))
        local.scale = lambda jobs: None
        yield local
        del local.scale


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text(encoding="utf-8"))], ids=get_page_id
)
def test_the_code_blocks_run(page, working_directory, request):
    namespace = {}
    for language, text in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if example := re.match(r"# (examples/\S+)\n", text):
            assert text == Path(example[1]).read_text(encoding="utf-8")
        elif file_name := re.match(r"# (\S+\.yaml)\n", text):
            Path(file_name[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            run_shell_block(text, request)
        elif text.startswith("kind:"):
            assert scintloc.load_detector(yaml.safe_load(text)).channel_count > 0


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*_notebook.py")), ids=lambda script: script.stem)
def test_the_notebooks_run(script, working_directory):
    runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_and_options_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
    for command, rest in re.findall(rf"scintloc ({'|'.join(FLAGS)}) ([^`#\n]*)", text.replace("\\\n", " ")):
        assert set(re.findall(r"--[a-z][\w-]*", rest)) <= FLAGS[command], f"{command} {rest}"
    assert len(re.findall(r"^```\w", text, re.MULTILINE)) + text.count("```{") == text.count("```") // 2, (
        "a code block without a language is not run"
    )
