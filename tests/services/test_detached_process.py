import os
import signal
import subprocess
import sys
import time

CHILD_SCRIPT = (
    "import pathlib, sys, time\n"
    "while not pathlib.Path(sys.argv[1]).exists(): time.sleep(0.02)\n"
    "print('still here')"
)
PARENT_SCRIPT = (
    "import pathlib, sys; from cellqc.jobs.processes import start_detached_process\n"
    "start_detached_process(['-c', sys.argv[1], sys.argv[2]], pathlib.Path(sys.argv[3]))\n"
    "print(flush=True); input()"
)


def test_start_detached_process_outlives_parent(tmp_path):
    trigger_path, log_path = tmp_path / "go", tmp_path / "log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", PARENT_SCRIPT, CHILD_SCRIPT, trigger_path, log_path]
    with subprocess.Popen(command, start_new_session=True, **pipes) as parent:
        parent.stdout.readline()
        # A terminal that closes signals its whole process group.
        parent.kill() if os.name == "nt" else os.killpg(parent.pid, signal.SIGHUP)
    trigger_path.touch()
    for _ in range(3000):
        if log_path.read_bytes():
            break
        time.sleep(0.04)
    assert log_path.read_bytes().startswith(b"still here")
