"""The GitHub Actions workflow, which nothing else here runs."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github" / "workflows" / "ci.yaml"
ACTIONLINT = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".tools" / "bin")


@pytest.mark.skipif(ACTIONLINT is None, reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflow():
    result = subprocess.run([ACTIONLINT, WORKFLOW], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
