"""npy, npz and pb files, sent through a model of Identity nodes."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.models import cli, parse, save

CUBE = np.arange(24).reshape(2, 3, 4)
ARRAYS = {
    **{code: CUBE.astype(code) for code in ["f2", "f4", "f8", "i1", "u2", "i8", "u8", "?", "c8"]},
    "big-endian": CUBE.astype(">f4"),
    "big complex": (CUBE * (1 + 2j)).astype(">c16"),
    "fortran": np.asfortranarray(CUBE.astype(">i2")),
    "0-d": np.array(2.5),
    "empty": np.zeros((0, 3), np.float32),
    "strings": np.asfortranarray([["", "ü"], ["日本語", "😀 x"]]),
    "big strings": np.array(["é", "日本"], ">U2"),
    "/path/like:0": CUBE,
    "größe.npy": CUBE,
    "back\\and/forth": CUBE,
    "../up": CUBE,
}


def identity(arrays, folder):
    def port(name, array):
        dtype = np.dtype(object) if array.dtype.kind == "U" else array.dtype.newbyteorder("=")
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), array.shape
        )

    model = parse("g () => () {}")
    for name, array in arrays.items():
        model.graph.input.append(port(name, array))
        model.graph.output.append(port(f"{name} again", array))
        model.graph.node.append(helper.make_node("Identity", [name], [f"{name} again"]))
    return save(model, folder / "identity.onnx")


def save_as_zip64(path, **arrays):
    """With the directory and sizes of an archive past 4 GiB."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        np.savez_compressed(path, **arrays)
    assert b"PK\6\6" in path.read_bytes()


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed, save_as_zip64])
def test_npz_holds_any_array_under_any_name(tmp_path, write):
    write(tmp_path / "in.npz", **ARRAYS)
    model = identity(ARRAYS, tmp_path)
    cli("run", model, "--input", tmp_path / "in.npz", "--output", tmp_path / "OUT.NPZ")
    with np.load(tmp_path / "OUT.NPZ") as results:
        assert list(results) == [f"{name} again" for name in ARRAYS]
        for name, array in ARRAYS.items():
            assert results[f"{name} again"].dtype == array.dtype.newbyteorder("=")
            np.testing.assert_array_equal(results[f"{name} again"], array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_and_tensor_protos(tmp_path, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, CUBE, version)
    model = identity({"x": CUBE}, tmp_path)
    cli("run", model, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.pb")
    assert onnx.load_tensor(tmp_path / "y.pb") == numpy_helper.from_array(CUBE, "x again")


@pytest.mark.parametrize(
    ("kind", "proto"),
    [
        ("seq(int64[])", numpy_helper.from_list([CUBE, CUBE[0]], "x")),
        ("optional(int64[])", numpy_helper.from_optional(None, "x", onnx.OptionalProto.TENSOR)),
    ],
    ids=["sequence", "optional"],
)
def test_containers_as_pb(tmp_path, kind, proto):
    model = save(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}", tmp_path / "m.onnx")
    (tmp_path / "x.pb").write_bytes(proto.SerializeToString())
    cli("run", model, "--input", tmp_path / "x.pb", "--output", tmp_path / "y.pb")
    result = type(proto).FromString((tmp_path / "y.pb").read_bytes())
    result.name = "x"
    assert result == proto


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


BAD = {
    "pickled": npy(np.array([{}])),
    "structured": npy(np.zeros(2, "f4,i4")),
    'dtype "M8[s]"': npy(np.zeros(2, "M8[s]")),
    "truncated in its header": npy(CUBE)[:30],
    "24 elements, but only 191 bytes": npy(CUBE)[:-1],
    "limit of 2^40": npy(CUBE).replace(
        b"(2, 3, 4), }" + b" " * 20, b"(2, 99999999999999999999999, 4)}"
    ),
    "limit of 12": npy(np.zeros([1] * 13)),
    'member "x": not a NumPy array': npz(b"text"),
    "truncated or damaged": npz(npy(CUBE))[:-40],
    "CRC": npz(npy(CUBE)).replace(b"\x17\0\0\0\0\0\0\0", b"\x18\0\0\0\0\0\0\0"),
    "not a .npz": b"1,2,3\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files_are_refused_with_their_cause(tmp_path, cause):
    (tmp_path / "data.npz").write_bytes(BAD[cause])
    done = cli("run", identity({"x": CUBE}, tmp_path), "--input", tmp_path / "data.npz", status=1)
    assert "data.npz" in done.stderr
    assert cause in done.stderr
