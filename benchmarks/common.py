"""Shared benchmark helpers: the public data directory, timing and reporting."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cellqc.storage.workspace import Workspace

DATA_DIRECTORY = Path(
    os.environ.get("CELLQC_BENCHMARK_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)


@contextmanager
def create_temporary_workspace():
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        yield Workspace(Path(directory))


def measure_min_time(function, repeats=3, clock=time.perf_counter):
    """Return the minimum duration of `repeats` calls of `function`, in seconds."""
    durations = []
    for _ in range(repeats):
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


def report_result(name, value, target=""):
    formatted_value = f"{value:.4g}" if isinstance(value, float) else str(value)
    print(f"{name:<68} {formatted_value:>10}   {target}", flush=True)


# A child process inherits its parent's peak memory, so a small intermediate process launches it.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "cellqc", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


def run_command(*arguments, workspace):
    """Run `cellqc` in a subprocess. Return its wall time in seconds and its peak memory in GB (on Linux)."""
    environment = os.environ | {"CELLQC_WORKSPACE": str(workspace)}
    process = subprocess.run(
        [sys.executable, "-c", _MEASUREMENT_SCRIPT, *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return tuple(map(float, process.stdout.split()))
