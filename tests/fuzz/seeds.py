"""A pytest plugin that keeps the models and files of the tests as seeds for the fuzzer.

`pytest -p fuzz.seeds --seeds FOLDER` fills FOLDER/TARGET for each target.
"""

import contextlib
import hashlib
import json
import re
from pathlib import Path

import onnx
import onnx.parser
import onnx.printer
import pytest
import yaml

LARGEST = 6000
TARGETS = {
    ".onnx": "onnx",
    ".onnxtxt": "onnxtxt",
    ".npy": "tensors",
    ".npz": "tensors",
    ".pb": "tensors",
    ".tflite": "tflite",
}
DOMAINS = {"ai.onnx.preview": 1, "ai.onnx.ml": 5, "ai.onnx.preview.training": 1, "com.microsoft": 1}
# These hold ONNX's own cases, and the seeds are to be the project's.
BORROWED = ("test_node_cases.py", "test_operator_properties.py")


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, help="the folder for the fuzzer's seeds")


def pytest_ignore_collect(collection_path):
    return collection_path.name in BORROWED or None


def keep(root, target, contents):
    if len(contents) <= LARGEST:
        (root / target).mkdir(parents=True, exist_ok=True)
        (root / target / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


def keep_model(root, model):
    if model.ByteSize() <= LARGEST:
        keep(root, "onnx", model.SerializeToString())
        with contextlib.suppress(UnicodeDecodeError):  # the printer takes only UTF-8
            keep(root, "onnxtxt", onnx.printer.to_text(model).encode())


def rare_operators():
    """The text of a model for each body in rare_operators.txt."""
    declarations, bodies = Path(__file__).with_name("rare_operators.txt").read_text().split("\n\n")
    operands = {line.split()[1]: line for line in declarations.splitlines() if line[0] != "#"}
    for body in bodies.splitlines():
        words = set(re.findall(r"\w+", " ".join(re.findall(r"\((.*?)\)", body))))
        read = [line for name, line in operands.items() if name in words]
        made = re.findall(r"(?:^|  )(\w)(?:, \w)* = ", body)
        domains = "".join(f', "{name}": {n}' for name, n in DOMAINS.items() if f"{name}." in body)
        yield (
            f'<ir_version: 10, opset_import: ["": 29{domains}]>\n'
            f"g ({', '.join(line for line in read if '=' not in line)}) => ({', '.join(made)})\n"
            f"<{', '.join(line for line in read if '=' in line)}> {{ {body} }}"
        )


def pytest_sessionstart(session):
    for text in rare_operators():
        keep_model(session.config.getoption("seeds"), onnx.parser.parse_model(text))


@pytest.fixture(autouse=True)
def keep_seeds(request, monkeypatch, tmp_path):
    root, models, parse = request.config.getoption("seeds"), [], onnx.parser.parse_model

    def parse_and_note(text):
        models.append(parse(text))
        return models[-1]

    monkeypatch.setattr(onnx.parser, "parse_model", parse_and_note)
    yield
    for model in models:  # as the test left it, which may be with weights
        keep_model(root, model)
    for path in tmp_path.rglob("*"):
        if path.suffix in TARGETS and path.is_file() and path.stat().st_size <= LARGEST:
            keep(root, TARGETS[path.suffix], path.read_bytes())


def bundle(first, parts):
    """Several files as one input; see parts.h."""
    return first + b"".join(b"\n=== %s\n%s" % (name.encode(), part) for name, part in parts.items())


@pytest.fixture(autouse=True)
def keep_nnef_seeds(request, tmp_path):
    yield
    root = request.config.getoption("seeds")
    for graph in tmp_path.rglob("graph.nnef"):
        others = [path for path in graph.parent.rglob("*") if path.is_file() and path != graph]
        parts = {str(path.relative_to(graph.parent)): path.read_bytes() for path in others}
        keep(root, "nnef", bundle(graph.read_bytes(), parts))
    for archive in tmp_path.rglob("*.nnef.t*"):
        keep(root, "nnef", archive.read_bytes())


def spell(description):
    if isinstance(description, onnx.ModelProto):
        return onnx.printer.to_text(description).encode()
    if isinstance(description, Path):
        return re.sub(rb"#.*\n", b"", description.read_bytes())
    text = json.dumps(description, default=lambda path: path.name)
    return yaml.safe_dump(json.loads(text), default_flow_style=None, sort_keys=False).encode()


@pytest.fixture(autouse=True)
def keep_yaml_seeds(request, monkeypatch):
    import gimbal  # only now is the build on the path

    def keep_parts(model, **parts):
        is_list = isinstance(model, Path) and model.suffix == ".yaml"
        if is_list or (isinstance(model, onnx.ModelProto) and model.ByteSize() <= LARGEST):
            parts["layers" if is_list else "model"] = model
        spelled = {name: spell(part) for name, part in parts.items() if part}
        keep(request.config.getoption("seeds"), "yaml", bundle(b"", spelled))

    def schedule(model, hardware, *arguments, original=gimbal.schedule, **options):
        keep_parts(None, hardware=hardware)
        keep_parts(model, hardware=hardware, mapping=options.get("mapping"))
        return original(model, hardware, *arguments, **options)

    def adapt(model, *arguments, original=gimbal.adapt, **options):
        if isinstance(options["backend"], Path) and options["backend"].exists():
            keep_parts(model, backend=options["backend"])
        return original(model, *arguments, **options)

    monkeypatch.setattr(gimbal, "schedule", schedule)
    monkeypatch.setattr(gimbal, "adapt", adapt)
