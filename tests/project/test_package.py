"""The built wheel holds the whole package."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_has_every_file_and_the_command(tmp_path):
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        ROOT,
    ]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        entry_points = wheel.read(next(n for n in names if n.endswith("entry_points.txt"))).decode()
    files = [
        p for p in (ROOT / "service").rglob("*") if p.is_file() and "__pycache__" not in p.parts
    ]
    assert {path.relative_to(ROOT / "service").as_posix() for path in files} <= names
    assert "nearkin = nearkin.cli:main" in entry_points
