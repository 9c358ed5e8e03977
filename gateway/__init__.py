"""Vision Gateway: an HTTP front for image models on NVIDIA Triton."""

import os

# These libraries report their use to their makers. Each reads its switch as it is imported, so the
# switches are set before anything else of ours runs, and every process that we start inherits them.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PIP_DISABLE_PIP_VERSION_CHECK="1",
)
