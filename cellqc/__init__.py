"""Grade microscope images, and set the doubtful ones aside for a person."""

import os

# ONNX Runtime reads this when it is imported. Setting it here covers job processes and cluster workers too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
