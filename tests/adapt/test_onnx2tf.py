"""onnx2tf's command line and keywords, with LiteRT running what they write."""

import json

import numpy as np
import pytest

import gimbal
from gimbal import onnx2tf
from support.litert import load
from support.models import assert_same, cli, draw_inputs, oracle, save
from support.rewrites import with_weights

MODEL = """net (float[N,4,6,5] image, float[N,2,3,4] table, float[6,2,3,3] w)
        => (float[N,6,4,3] maps, float[N,2,3,3] products) {
    grouped = Conv <group = 2> (image, w)
    maps = Relu(grouped)
    turned = Transpose <perm = [0, 1, 3, 2]> (table)
    products = MatMul(table, turned)
}"""


@pytest.fixture
def net(tmp_path):
    return save(with_weights(MODEL), tmp_path / "net.onnx")


def input_shapes(path):
    details = load(path).get_signature_runner().get_input_details()
    return {name: port["shape_signature"].tolist() for name, port in details.items()}


def operator_names(path):
    return [entry["op_name"] for entry in load(path)._get_ops_details()]


def test_files_have_its_names_and_channels_last_inputs(net, tmp_path):
    out = tmp_path / "deep" / "out"
    done = cli("onnx2tf", "-i", net, "-o", out, "-b", 2, "-kat", "table", "-osd", "-coion", "-nuo")
    assert 'input "image" is now float[2,6,5,4]' in done.stdout
    feed = draw_inputs(with_weights(MODEL), N=2)
    expected = oracle(net).run(None, feed)
    feed["image"] = np.ascontiguousarray(feed["image"].transpose(0, 2, 3, 1))
    for name, tolerance in (("net_float32.tflite", 1e-4), ("net_float16.tflite", 2e-2)):
        results = load(out / name).get_signature_runner("serving_default")(**feed)
        assert_same([results["maps"], results["products"]], expected, tolerance, tolerance)


def test_shapes_and_cuts(net, tmp_path):
    file = tmp_path / "net_float32.tflite"
    cli(
        "onnx2tf",
        "-i",
        net,
        "-o",
        tmp_path,
        "-ois",
        "image:3,4,8,8",
        "-onimc",
        "grouped",
        "-k",
        "image",
    )
    assert input_shapes(file) == {"image": [3, 4, 8, 8]}
    cli(
        "onnx2tf",
        "-i",
        net,
        f"--output_folder_path={tmp_path}",
        "-inimc",
        "grouped",
        "-onimc",
        "maps",
    )
    assert input_shapes(file) == {"grouped": [-1, 4, 3, 6]}


def test_groups_and_batches_are_split_on_request(net, tmp_path):
    done = cli("onnx2tf", "-i", net, "-o", tmp_path, "-b", 1, "-dgc", "-ebu", "-n")
    names = operator_names(tmp_path / "net_float32.tflite")
    assert names.count("CONV_2D") == 2 and not done.stdout
    assert names.count("BATCH_MATMUL") + names.count("FULLY_CONNECTED") == 2


def test_the_check_reports_each_node_and_only_warns(net, tmp_path):
    done = cli(
        "onnx2tf", "-i", net, "-o", tmp_path, "-cotof", "-cotoa", "1e-3", "-prf", "hints.json"
    )
    report = json.loads((tmp_path / "net_accuracy_report.json").read_text())["verification"]
    assert report["verdict"] == "same" and "maps" in [row["name"] for row in report["nodes"]]
    assert "no hints are needed" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-oh5"], "-oh5 (--output_h5) cannot be honoured"),
        (["--flatbuffer_direct_output_saved_model"], "-fdosm"),
        (["-rtpo", "Erf"], "the flag -rtpo is not supported"),
        (["-b"], "-b needs a value"),
        (["-b", "two words"], "-b takes a number"),
        (["-cotoa", "small"], "a tolerance is a number"),
    ],
)
def test_other_flags_are_refused_by_name(words, message, net, tmp_path):
    assert message in cli("onnx2tf", "-i", net, "-o", tmp_path / "out", *words, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_python_takes_its_keywords(tmp_path):
    onnx2tf.convert(
        onnx_graph=with_weights(MODEL),
        output_folder_path=tmp_path,
        keep_ncw_or_nchw_or_ncdhw_input_names=["image", "table"],
        not_use_onnxsim=True,
        output_h5=False,
        custom_input_op_name_np_data_path=None,
    )
    file = tmp_path / "model_float32.tflite"
    assert input_shapes(file) == {"image": [-1, 4, 6, 5], "table": [-1, 2, 3, 4]}
    assert gimbal.verify(with_weights(MODEL), file, against="litert")["verification"]["runs"]
    with pytest.raises(gimbal.UsageError, match="output_keras_v3"):
        onnx2tf.convert(onnx_graph=with_weights(MODEL), output_keras_v3=True)
