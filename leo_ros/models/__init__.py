"""The networks and their runtimes."""

import os

# Unless it finds this as it loads, ONNX Runtime sends usage events and a device id to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
