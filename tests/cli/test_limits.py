"""Past a limit comes a quick refusal, and below it the work fits a small stack."""

import gzip
import io
import os
import resource
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import gimbal
from support.commands import EXAMPLES
from support.models import ENDLESS, cli

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>\n'
CLASSIFIER = EXAMPLES / "classifier.onnxtxt"


def capped(*words, **keywords):
    """Runs the program with 1 GiB of memory and a few seconds of processor time."""

    def cap():
        is_sanitized = "ASAN_OPTIONS" in os.environ  # which maps terabytes, and is slow
        resource.setrlimit(resource.RLIMIT_CPU, (100 if is_sanitized else 10,) * 2)
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    return cli(*words, preexec_fn=cap, **keywords)


def nested_branches(depth):
    text = "y0 = Neg(x)"
    for level in range(depth):
        text = f"""y{level + 1} = If(c) <then_branch = yes () => (float[2] y{level}) {{ {text} }},
            else_branch = no () => (float[2] z{level}) {{ z{level} = Abs(x) }}>"""
    return f"{HEADER}g (float[2] x, bool c) => (float[2] y{depth}) {{ {text} }}"


def nested_calls(depth, calls=1, innermost="Neg"):
    text = f"{HEADER}g (float[2] x) => (float[2] y) {{ y = own.F{depth}(x) }}"
    for level in range(1, depth + 1):
        inner = f"own.F{level - 1}" if level > 1 else innermost
        body = " ".join(f"v{i + 1} = {inner}(v{i})" for i in range(calls))
        text += f"""<domain: "own", opset_import: ["": 21, "own": 1]>
            F{level} (v0) => (v{calls}) {{ {body} }}"""
    return text


def nested_messages(depth):
    """A binary model whose input is a sequence of sequences..., which protobuf would refuse."""

    def field(number, contents):
        size = bytes(len(contents) >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21))
        return bytes([number << 3 | 2]) + size + contents

    kind = b""
    for _ in range(depth):
        kind = field(4, field(1, kind))
    return b"\x08\x0a" + field(7, field(11, field(2, kind)))


def nnef(expression, fragment=""):
    return f"""version 1.0;
    extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;
    fragment f(a: tensor<scalar>, n: integer) -> (b: tensor<scalar>) {{ b = {fragment or "a"}; }}
    graph g(x) -> (y) {{ x = external(shape = [2]); y = {expression}; }}"""


def oversized_tar():
    member = tarfile.TarInfo("graph.nnef")
    member.size = 2**32
    return gzip.compress(member.tobuf() + bytes(2**16))


def nested_archives():
    """Each stays within the ratio, and together they do not."""

    def pack(members):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, contents in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
        return packed.getvalue()

    inner = pack({"graph.nnef": nnef("-x").encode(), "zeros": bytes(2**23)})
    outer = nnef("tract_core_submodel(x, label = 'inner')").encode()
    return pack({"graph.nnef": outer, "inner.nnef.tgz": inner})


PAST_A_LIMIT = {
    "branches.onnxtxt": (nested_branches(65), "more than 64 deep"),
    "types.onnxtxt": (f"{HEADER}g ({'seq(' * 10**5}", "nested too deeply"),
    "messages.onnx": (nested_messages(2000), "nested"),
    "recursion.onnxtxt": (nested_calls(3, innermost="own.F3"), "calls itself"),
    "expansion.onnxtxt": (nested_calls(40, calls=2), "limit of 1000000 nodes"),
    "rank.onnxtxt": (f"{HEADER}g (float[{'1,' * 12}1] x) => (float y) {{ y = Neg(x) }}", "of 12"),
    "size.onnxtxt": (f"{HEADER}g (float[{2**21},{2**20}] x) => (float y) {{ y = Neg(x) }}", "2^40"),
    "brackets.nnef": (nnef("(" * 10**5), "limit of 64"),
    "sum.nnef": (nnef("x" + "+x" * 10**4), "limit of 600"),
    "recursion.nnef": (nnef("f(x, n = 0)", "f(-a, n = n)"), "limit of 600"),
    "array.nnef": (nnef("add_n([x] * 2000000000)"), "expand past the limit"),
    "large.nnef.tgz": (oversized_tar(), "expands past the limit"),
    "nested.nnef.tgz": (nested_archives(), "expands past the limit"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused(name, tmp_path):
    contents, cause = PAST_A_LIMIT[name]
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    assert cause in capped("optimize", name, "-o", "out.onnx", status=1, cwd=tmp_path).stderr


def test_an_npz_file_that_expands_too_far_is_refused(tmp_path):
    array = io.BytesIO()
    np.save(array, np.zeros(2**20, np.float32))
    with zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("image.npy", array.getvalue())
    done = capped("run", CLASSIFIER, "--threads=1", "--input", tmp_path / "in.npz", status=1)
    assert "expands past the limit" in done.stderr


ALIASES = "a0: &a0 [0]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))


@pytest.mark.parametrize(
    ("text", "cause"), [("[" * 10**4, "deep"), (ALIASES, "alias")], ids=["depth", "aliases"]
)
def test_a_description_past_a_limit_is_refused(text, cause, tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text(text)
    assert cause in capped("schedule", CLASSIFIER, "--hardware", path, status=1).stderr
    words = "adapt", CLASSIFIER, "--backend", path, "-o", tmp_path / "out.onnx"
    assert cause in capped(*words, status=1).stderr


def chain(step, length):
    return " ".join(step.format(a=f"v{i}", b=f"v{i + 1}") for i in range(length))


GROWING = {
    "filled": """g (float[1] x) => (float[1] y) <int64[2] s = {1000000, 1000000}> {
        c = ConstantOfShape<value = float[1] {1}>(s) t = ReduceSum<keepdims = 0>(c) y = Add(t, x)
    }""",
    "sized by data": """g (float[1] x) => (float[M] y) <float[1] a = {1}, int64[1] n = {9000000000}> {
        s = Unique(n) c = Expand(a, s) y = Add(c, x)
    }""",
    "doubled in a loop": """g (float[1] x) => (float[M] y) <int64 n = {39}, float[1] a = {1}> {
        c = Loop(n, "", a) <body = b (int64 i, bool go, float[P] p) => (bool again, float[Q] q) {
            again = Identity(go) q = Concat<axis = 0>(p, p)
        }>
        y = Add(c, x)
    }""",
    "products in a loop": """g () => (float[1,1] y)
        <int64 n = {2000}, int64[2] s = {2000, 2000}, float[1,1] a = {1}> {
        y = Loop(n, "", a) <body = b (int64 i, bool go, float[1,1] p) => (bool on, float[1,1] q) {
            on = Identity(go) e = Expand(p, s) f = MatMul(e, e) q = ReduceMin(f)
        }>
    }""",
    "doubled strings": f"""g () => (string[1] v40) <string[1] v0 = {{"ab"}}> {{
        {chain("{b} = StringConcat({a}, {a})", 40)}
    }}""",
    "squared sizes": f"""g (float[N,M] v0) => (float[P,Q] v100) <float one = {{1}}> {{
        {chain("s{b} = Shape({a}) t{b} = Mul(s{b}, s{b}) {b} = Expand(one, t{b})", 100)}
    }}""",
}


@pytest.mark.parametrize("kind", GROWING)
def test_what_would_grow_without_bound_is_not_folded(kind, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(HEADER + GROWING[kind])
    capped("optimize", "m.onnxtxt", "-o", "out.onnx", "--no-verify", cwd=tmp_path)
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 10**5


@pytest.mark.parametrize(
    ("kind", "command", "output", "cause"),
    [
        ("doubled strings", "convert", "out.tflite", "StringConcat"),
        ("doubled strings", "convert", "out.nnef", "StringConcat"),
        ("doubled strings", "export", "out", "C has no type"),
        ("doubled in a loop", "export", "out", "the limit of"),
    ],
)
def test_what_would_grow_without_bound_is_not_converted(kind, command, output, cause, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(HEADER + GROWING[kind])
    message = capped(command, "m.onnxtxt", "-o", output, cwd=tmp_path, status=1).stderr
    assert "m.onnxtxt: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"), [(ENDLESS, "steps"), (GROWING["filled"], "memory")], ids=["time", "memory"]
)
def test_verification_gives_up_on_what_cannot_be_run(text, cause, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(HEADER + text)
    warning = capped("optimize", "m.onnxtxt", "-o", "out.onnx", "--threads=1", cwd=tmp_path).stderr
    assert "not verified" in warning
    assert cause in warning
    assert (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("name", "text", "factor"),
    [
        ("m.onnxtxt", nested_branches(64), -1),
        ("m.onnxtxt", nested_calls(63), -1),
        ("m.nnef", nnef("x" + "+x" * 499), 500),
    ],
    ids=["branches", "calls", "expression"],
)
def test_a_model_at_the_limit_runs_on_a_small_stack(name, text, factor, tmp_path):
    (tmp_path / name).write_text(text)
    given = {"x": np.array([1, 2], np.float32), "c": np.array(True)}

    def work():
        gimbal.inspect(tmp_path / name, html=tmp_path / "page.html")
        optimized = gimbal.optimize(tmp_path / name, progress=lambda stage, fraction: None)
        session = gimbal.Session(optimized)
        return session.run(None, {port.name: given[port.name] for port in session.get_inputs()})

    usual = threading.stack_size(64 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            (result,) = pool.submit(work).result()
    finally:
        threading.stack_size(usual)
    np.testing.assert_array_equal(result, factor * given["x"])
