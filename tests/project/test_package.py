"""The two distributions: the whole package, and the clients alone."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SMALL = ROOT / "distributions" / "client"

CALLS = """
import asyncio, importlib.util, pathlib, sys
from nearkin_client import AsyncClient, Client

assert not any(map(importlib.util.find_spec, ["nearkin", "numpy", "pyarrow"]))
with Client(sys.argv[1]) as client:
    pathlib.Path("iris.csv").write_bytes(client.export("iris", "csv", limit=2))
    print(*client.predict("iris.csv", dataset="iris")["predictions"])
    client.upload("small-client", ["red apple", "long banana"], ["apple", "banana"])
    print(*client.predict(["bananas"], dataset="small-client", k=1)["predictions"])
    client.upload("small-client", [[0, 0], [5, 5]], ["near", "far"])

async def main():
    async with AsyncClient(sys.argv[1]) as client:
        print(*(await client.predict([[4, 4]], dataset="small-client", k=1))["predictions"])
        await client.delete_dataset("small-client")

asyncio.run(main())
"""


def built(project, folder):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run([*command, project], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return built(ROOT, tmp_path_factory.mktemp("whole"))


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def files_under(folder):
    files = [p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    return {path.relative_to(folder).as_posix() for path in files}


def test_the_wheel_has_every_file_and_the_command(whole):
    assert files_under(ROOT / "service") <= names_in(whole)
    with zipfile.ZipFile(whole) as wheel:
        entry_points = wheel.read(next(n for n in names_in(whole) if "entry_points" in n)).decode()
    assert "nearkin = nearkin.cli:main" in entry_points


def test_the_small_wheel_has_the_same_version_and_shares_no_file(whole, tmp_path):
    small = built(SMALL, tmp_path)
    assert small.name.split("-")[1] == whole.name.split("-")[1]
    assert not names_in(small) & names_in(whole)
    assert not any("entry_points" in name for name in names_in(small))
    files = {name.removeprefix("nearkin_client/") for name in names_in(small) if "-" not in name}
    assert files == files_under(ROOT / "service" / "nearkin" / "client") | {"LICENSE"}


@pytest.mark.slow
def test_the_small_client_installed_alone_is_under_30_mb_and_predicts(server, tmp_path):
    venv.create(folder := tmp_path / "venv")
    python = folder / "bin" / "python"
    pip = [sys.executable, "-I", "-m", "pip", "--python", python, "install", "--quiet"]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", SMALL], check=True)
    assert sum(p.stat().st_size for p in folder.glob("lib/**/*") if p.is_file()) < 30e6
    printed = subprocess.check_output([python, "-I", "-c", CALLS, server], cwd=tmp_path, text=True)
    assert printed.split() == ["setosa", "setosa", "banana", "far"]
