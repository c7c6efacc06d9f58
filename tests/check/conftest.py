import json
import sys
from dataclasses import dataclass

import pytest

from assay.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def results(self):
        return json.loads(self.out)["results"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_check(folder, monkeypatch, capsys):
    """Writes the files given as {name: text}, and runs `assay check` in this process."""

    def run(arguments, files=None):
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        monkeypatch.setattr(sys, "argv", ["assay", "check", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        ran = Ran(stop.value.code, *capsys.readouterr())
        assert "Traceback" not in ran.err
        return ran

    return run
