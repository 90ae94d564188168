"""Run a script or a module, unedited, under xlinalg.accelerate()."""

from __future__ import annotations

import argparse
import atexit
import runpy
import sys
from pathlib import Path

from xlinalg._accelerate import accelerate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--device DEVICE] [--report] (script.py | -m module) [arguments]"
    parser.add_argument("--device", help="cuda or cuda:NUMBER: solve large host arrays there")
    parser.add_argument("--report", action="store_true", help="count the calls, on stderr at exit")
    parser.add_argument("-m", dest="is_module", action="store_true", help="a module, not a script")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="with its own arguments")


def main(parser: argparse.ArgumentParser, given: argparse.Namespace) -> int:
    if not given.program:
        parser.error("expected a script, or -m and a module")
    program = given.program[0]
    if not (given.is_module or Path(program).exists()):
        parser.error(f"cannot find the script {program!r}")
    try:
        acceleration = accelerate(device=given.device)
    except (ImportError, RuntimeError, ValueError) as error:
        parser.error(str(error))
    if given.report:
        # At exit, the program's threads have ended too.
        atexit.register(print, acceleration, file=sys.stderr)
    sys.argv[:] = given.program
    if given.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(program).resolve().parent)
        # As in Python itself, `__file__` must survive a change of directory.
        runpy.run_path(str(Path(program).absolute()), run_name="__main__")
    return 0
