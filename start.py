"""Install the dashboard's dependencies in this directory, then start it. Arguments go to `cellqc app`.

Any Python from 3.8 can run this file: uv fetches a newer one if CellQC needs it.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).absolute().parent
SCRIPT_DIRECTORY = "Scripts" if os.name == "nt" else "bin"


def find_uv() -> str:
    script_directory = PROJECT_DIRECTORY / ".uv" / SCRIPT_DIRECTORY
    uv_path = shutil.which("uv") or shutil.which("uv", path=script_directory)
    if not uv_path:
        venv.create(PROJECT_DIRECTORY / ".uv", with_pip=True)
        subprocess.run([script_directory / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    return uv_path or str(script_directory / "uv")


def install_environment(uv_path: str) -> Path:
    """Install the versions in constraints.txt into `.venv`, and return its interpreter."""
    python_path = (
        PROJECT_DIRECTORY / ".venv" / SCRIPT_DIRECTORY / ("python.exe" if os.name == "nt" else "python")
    )
    if not python_path.exists():
        print("Setting up CellQC. The first start needs the internet and takes a few minutes.", flush=True)
        # For Python 3.14, ONNX Runtime has no wheel on Intel Macs or macOS 13.
        python_versions = ">=3.11,<3.14" if sys.platform == "darwin" else ">=3.11,<3.15"
        subprocess.run(
            [uv_path, "venv", "--quiet", "--clear", "--python", python_versions, ".venv"], check=True
        )
    subprocess.run(
        [
            uv_path,
            "pip",
            "install",
            "--quiet",
            "--python",
            str(python_path),
            "-c",
            "constraints.txt",
            "-e",
            ".",
        ],
        check=True,
    )
    return python_path


def main() -> None:
    os.chdir(PROJECT_DIRECTORY)
    # Use the system certificate store, since a lab's network often has a private certificate authority.
    os.environ.setdefault("UV_SYSTEM_CERTS", "true")
    command = [str(install_environment(find_uv())), "-m", "cellqc", "app", *sys.argv[1:]]
    if os.name != "nt":
        os.execv(command[0], command)
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("CellQC could not be set up. Check the internet connection, then start it again.")
    except KeyboardInterrupt:
        pass
