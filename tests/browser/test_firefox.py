"""The explorer's main path in Firefox, driven through its built-in WebDriver BiDi server."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from websockets.sync.client import connect

from tests.browser.pages import LOADING, patients
from tests.servers import free_port, until

pytestmark = pytest.mark.slow

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Firefox itself sends nothing: no telemetry, updates or probes, and no name is looked up.
PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


class Tab:
    """`errors` has what the page has logged as an error or has thrown."""

    def __init__(self, socket):
        self.socket, self.ids, self.errors = socket, itertools.count(1), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(60)))["type"] == "event":
            if reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def do(self, method, **params):
        return self.send(method, context=self.context, **params)

    def evaluate(self, script):
        target = {"context": self.context}
        reply = self.send("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert reply["type"] == "success", reply
        return reply["result"]

    def find(self, selector):
        """Wait for an element on a page that has nothing left to load, or that asks a question."""
        script = f"""(found => {{ found?.scrollIntoView({{block: "center"}}); return found }})(
            document.querySelector({LOADING!r})
                ? null : document.querySelector({selector!r})
        )"""
        return {"sharedId": until(lambda: self.evaluate(script).get("sharedId"), 60)}

    def text(self, selector):
        self.find(selector)
        return self.evaluate(f"document.querySelector({selector!r}).textContent")["value"]

    def click(self, selector):
        origin = {"type": "element", "element": self.find(f"{selector}:enabled")}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.do("input.performActions", actions=[{"type": "pointer", "id": "m", "actions": steps}])


@pytest.fixture
def tab(tmp_path):
    if not FIREFOX:
        pytest.skip("firefox-esr is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    port, log = free_port(), tmp_path / "firefox.log"
    flags = ["--headless", "--no-remote", "--profile", profile, f"--remote-debugging-port={port}"]
    variables = os.environ | {"HOME": str(tmp_path), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        firefox = subprocess.Popen([FIREFOX, *flags], env=variables, stdout=output, stderr=output)
        stack.enter_context(firefox)
        stack.callback(firefox.terminate)
        until(lambda: "WebDriver BiDi listening" in log.read_text())
        yield Tab(stack.enter_context(connect(f"ws://127.0.0.1:{port}/session", proxy=None)))


def test_a_file_becomes_a_stored_model_in_firefox(tab, start_server, tmp_path):
    server = start_server()
    (file := tmp_path / "ward.csv").write_text(patients())
    tab.do("browsingContext.navigate", url=server.url, wait="complete")
    tab.do("input.setFiles", element=tab.find("#file"), files=[str(file)])
    tab.click("#send")
    reply = until(
        lambda: server.http.post("/evaluate", json={"dataset": "ward"}).json().get("metrics")
    )
    assert tab.text("#figure-accuracy") == f"{reply['accuracy']:.3f}"
    assert "ROC curve" in tab.text("#roc-chart svg")
    tab.click("#predict")
    assert tab.text("#prediction strong") in ("sick", "well")
    server.http.put("/models/ward", json={"dataset": "ward", "k": 1}).raise_for_status()
    tab.click("#save")
    tab.click("dialog .primary")
    assert "models/ward/predict" in tab.text("#curl")
    assert server.http.get("/models/ward").json()["spec"]["metric"] == "learned"
    assert tab.errors == []
