import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("GIMBAL_BUILD", "build")
PROGRAM = BUILD / "gimbal"
