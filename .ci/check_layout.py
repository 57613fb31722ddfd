#!/usr/bin/env python3
"""Checks that each folder includes only folders above it, and that no source file is too long."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = (
    "base index formula kernels graph ops evaluate formats verify optimize adapt runtime "
    "stream quantize export schedule report api"
)
CLIENTS = ("cli", "python", "examples")
MAX_LINES = 600


def sources(folder: str) -> list[Path]:
    return sorted((ROOT / folder).rglob("*.[ch]"))


def includes(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)


def faults() -> Iterator[tuple[Path, str]]:
    layers = LAYERS.split()
    for path in sources("src"):
        layer = path.relative_to(ROOT / "src").parts[0]
        if layer not in layers:
            yield path, "is in no known layer"
            continue
        allowed = layers[: layers.index(layer) + 1] + ["gimbal.h"] * (layer == "api")
        for name in includes(path):
            if name.split("/")[0] not in allowed:
                yield path, f"includes {name}, which is not above {layer}"
    for path in (path for folder in CLIENTS for path in sources(folder)):
        for name in includes(path):
            if name != "gimbal.h" and ("/" in name or not (path.parent / name).exists()):
                yield path, f"includes {name}, and a client sees only gimbal.h"
    for path in (path for folder in ("src", "tests", *CLIENTS) for path in sources(folder)):
        if path.read_text().count("\n") > MAX_LINES:
            yield path, f"has more than {MAX_LINES} lines"


if __name__ == "__main__":
    found = [f"{path.relative_to(ROOT)}: {fault}" for path, fault in faults()]
    sys.exit("\n".join(found) or None)
