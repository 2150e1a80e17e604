"""Sentence models, which turn texts into vectors. Running one needs the extra `embed`."""

import os

# The libraries read these as they load. They would report to their makers, and draw in the log.
for _name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"):
    os.environ.setdefault(_name, "1")
