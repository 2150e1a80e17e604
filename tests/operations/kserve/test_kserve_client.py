"""KServe's own client against a server process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PYTHON = Path(sys.prefix) / "kserve" / "bin" / "python"
ROWS = [[5, 3.3, 1.5, 0.3], [6, None, 5, 1.5], [7, 3, 6, 2]]


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON.exists(), reason="run `make kserve`")
def test_kserve_infers_with_json_and_binary_tensors(start_server):
    server = start_server("--samples")
    server.http.put("/models/flowers", json={"dataset": "iris", "k": 7}).raise_for_status()
    expected = server.http.post("/models/flowers/predict", json=ROWS).json()
    command = [PYTHON, Path(__file__).with_name("kserve_calls.py"), server.url, json.dumps(ROWS)]
    env = os.environ | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "health": [True] * 3,
        "infer": [[expected["predictions"], expected["probabilities"]]] * 2,
    }
