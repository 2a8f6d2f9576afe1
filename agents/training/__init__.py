"""The training recipes, and the agents that they make. All but the data set need the extra ``train``."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL would report each run to the Hub.
