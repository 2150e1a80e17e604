"""A cached kernel is compiled again when its code changes, and only then."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin.core import jit

IMPORTS = [
    "import pkg.inner.step",
    "from pkg.inner.step import STEP",
    "from pkg.inner import step",
    "from .inner import step",
    "from .inner.step import STEP",
    "from . import between",
]


def fingerprint(root, statement, step):
    (root / "pkg" / "inner").mkdir(parents=True)
    (root / "pkg" / "inner" / "step.py").write_text(step)
    (root / "pkg" / "between.py").write_text("from . import top\nfrom pkg.inner import step")
    (root / "pkg" / "top.py").write_text(statement)
    return jit.code_fingerprint(root / "pkg" / "top.py", root)


@pytest.mark.parametrize("statement", IMPORTS)
def test_every_kind_of_import_is_followed(tmp_path, statement):
    before = fingerprint(tmp_path / "a", statement, "STEP = 1")
    assert fingerprint(tmp_path / "b", statement, '"""Words."""\n\nSTEP = 1  # More.') == before
    assert fingerprint(tmp_path / "c", statement, "STEP = 2") != before


@pytest.mark.parametrize(("name", "counts"), [("budget", False), ("arrays", True)])
def test_a_module_that_no_kernel_can_use_does_not_count(tmp_path, name, counts):
    found = set()
    for value in "12":
        (folder := tmp_path / value / "nearkin" / "core").mkdir(parents=True)
        (folder / f"{name}.py").write_text(f"VALUE = {value}")
        (folder / "top.py").write_text(f"import nearkin.core.{name}")
        found.add(jit.code_fingerprint(folder / "top.py", tmp_path / value))
    assert len(found) == 1 + counts


@pytest.mark.slow
def test_a_comment_keeps_the_compiled_kernel_and_a_changed_helper_does_not(tmp_path):
    package = tmp_path / "pkg" / "core"
    package.mkdir(parents=True)
    shutil.copy(Path(jit.__file__), package)

    def run(comment, step):
        (package / "steps.py").write_text(
            f"from .jit import inline\n{comment}\n@inline\ndef step():\n    return {step}"
        )
        (package / "adding.py").write_text(
            f"from .jit import kernel\nfrom .steps import step\n{comment}\n"
            "@kernel\ndef add(x):\n    return x + step()"
        )
        script = "from pkg.core.adding import add; print(add(1), len(add.stats.cache_hits))"
        command, env = [sys.executable, "-Bc", script], os.environ | {"NUMBA_CACHE_DIR": "cache"}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert run("", 1) == ["2", "0"]
    assert run("# A comment that moves\n# every line down.", 1) == ["2", "1"]
    assert run("", 5) == ["6", "0"]
