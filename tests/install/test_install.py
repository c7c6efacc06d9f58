"""Assay installed elsewhere, from a wheel and from a git URL, with versions of the resolver's own choosing."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.docs import ROOT

pytestmark = pytest.mark.install


def run(*command, cwd, code=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_commands_work(tmp_path, origin):
    uv = os.environ.get("UV") or shutil.which("uv")
    if uv is None:
        pytest.skip("no uv: run this through `make test-install`")
    if origin == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    package = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "env/bin/python", package, cwd=tmp_path)
    assay = tmp_path / "env/bin/assay"
    (tmp_path / "pets.csv").write_text("id,kind\n1,cat\n2,dog\n2,eel\n")
    (tmp_path / "pets.yaml").write_text("table: pets\nrules: [{unique: id}]")
    assert "2 of 3 rows" in run(assay, "check", "pets.yaml", "--data", "pets=pets.csv", cwd=tmp_path, code=1)
    run(assay, "init", "zoo", "pets.csv", cwd=tmp_path)
    assert "published  3 rows" in run(assay, "run", "zoo", cwd=tmp_path)
    run(assay, "report", "--output", "report.html", cwd=tmp_path / "zoo")
    assert "pets" in (tmp_path / "zoo/report.html").read_text()
