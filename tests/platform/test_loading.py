"""What a process imports as it starts."""

import subprocess
import sys

from tests.support.servers import ROOT

START = """
import sys, threading
import app.cli
from app.platform.loading import SOLVERS, defer_solvers, loading

assert "polars" not in sys.modules and threading.active_count() == 1, "it is not safe to fork"
with loading():
    defer_solvers()
    import app.main

assert not (loaded := {*SOLVERS, "matplotlib", "rich"} & {*sys.modules}), loaded
from app.engine.stats.firth import optimize

assert optimize.brentq(lambda x: x - 2, 0, 5) == 2
"""


def test_the_server_starts_without_solvers_and_gets_them_on_first_use():
    """`from scipy.optimize import x` would load them: write `from scipy import optimize`."""
    run = subprocess.run([sys.executable, "-c", START], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
