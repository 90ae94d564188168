import os
import subprocess
import sys
from pathlib import Path

import pytest

import xlinalg
from tests.support.accelerated import passed_on, served
from xlinalg import __main__ as command

PROGRAM = """
import importlib.util, sys
assert "scipy.linalg" not in sys.modules and "torch" not in sys.modules
assert importlib.util.find_spec("scipy.linalg").origin
import beside
import numpy as np
from {source} import linalg
from scipy.linalg import eigh

assert type(sys.modules["scipy.linalg"].__loader__).__name__ == "SourceFileLoader"
if __name__ == "__main__":
    eigh(np.ones((8, 3, 3)))
    eigh(np.ones((3, 3)))
    print(*sys.argv[1:])
    sys.exit(3)
"""


@pytest.mark.parametrize(
    ("program", "folder", "source"),
    [(["code/program.py"], ".", "scipy"), (["-m", "program"], "code", "xlinalg.scipy")],
)
def test_a_program_runs_as_under_python(tmp_path, program, folder, source):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/program.py").write_text(PROGRAM.format(source=source))
    (tmp_path / "code/beside.py").touch()
    run = subprocess.run(
        [sys.executable, "-m", "xlinalg", "run", "--report", *program, "--device", "-m", "x"],
        cwd=tmp_path / folder,
        env=os.environ | {"PYTHONPATH": str(Path(xlinalg.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout) == (3, "--device -m x\n"), run.stderr
    assert served(run.stderr) == passed_on(run.stderr) == {"scipy.linalg.eigh": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected a script"),
        (["nonesuch.py"], "cannot find the script"),
        (["--device", "gpu", __file__], "device must be"),
    ],
)
def test_a_wrong_command_says_why(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["xlinalg", "run", *arguments])
    with pytest.raises(SystemExit, match="2"):
        command.main()
    assert message in capsys.readouterr().err
