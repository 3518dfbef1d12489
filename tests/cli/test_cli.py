import json
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

BUILD = Path(os.environ.get("INDWELL_BUILD", Path(__file__).parents[2] / "build"))
ADD_ONE = BUILD / "test-models" / "add_one.onnx"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def indwell(*arguments, status=0, env=None):
    command = [BUILD / "bin" / "indwell", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def identity(dtype="float32", names=(("x", "y"),), shape=None):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = [[helper.make_tensor_value_info(pair[side], element, shape) for pair in names] for side in (0, 1)]
    graph = helper.make_graph([helper.make_node("Identity", [x], [y]) for x, y in names], "identity", *ports)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), "model.onnx")
    return "model.onnx"


def round_trip(dtype):
    indwell("run", identity(dtype), "--input", "x=x.npy", "--output-dir", "out")
    return np.load("out/output_0.npy")


BLOCK = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(BLOCK),
        BLOCK.astype(">f8"),
        np.asfortranarray(BLOCK.astype(">i2")),
        BLOCK[::-1, :, ::2].astype("float16"),
        BLOCK > 7,
        BLOCK.astype("uint8"),
        np.array(-5),
        np.zeros((3, 0, 2), "float32"),
        np.ones((1, 2) * 4, "uint64"),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
def test_arrays_load_as_numpy_writes_them(array):
    np.save("x.npy", array)
    native = array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(round_trip(native), array.astype(native), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, BLOCK, version)
    np.testing.assert_array_equal(round_trip("float32"), BLOCK)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_types_that_numpy_lacks(dtype):
    array = np.arange(-3, 4).astype(dtype)
    np.save("x.npy", array)
    np.testing.assert_array_equal(round_trip(dtype).view(dtype), array)


def test_packed_types():
    text = """<ir_version: 10, opset_import: ["" : 21]>
        g (int4[7] x) => (float[7] f, int4[7] y) <float s = {1}> {
            f = DequantizeLinear(x, s)
            y = Transpose(x)
        }"""
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    array = np.arange(-3, 4).astype(ml_dtypes.int4)
    np.save("x.npy", array)
    indwell("run", "model.onnx", "--input", "x.npy", "--output-dir", "out")
    assert np.load("out/output_0.npy").tolist() == list(range(-3, 4))
    assert np.load("out/output_1.npy").view(ml_dtypes.int4).tolist() == list(range(-3, 4))


@pytest.mark.parametrize("dtype", ["<U9", ">U3", "S"])
def test_strings(dtype):
    texts = ["é名😀", "", "a\0b"]
    np.save("x.npy", np.array([text.encode() for text in texts] if dtype == "S" else texts, dtype))
    assert round_trip(object).tolist() == texts


def test_each_tensor_of_a_classifiers_maps_gets_a_file():
    np.save("x.npy", np.float32([[0.25, 0.75]]))
    indwell("run", ADD_ONE.with_name("value_zip_map.onnx"), "--input", "x.npy", "--output-dir", ".")
    assert np.load("output_0_0_keys.npy").tolist() == ["cat", "dog"]
    assert np.load("output_0_0_values.npy").tolist() == [0.25, 0.75]


def save_with_header(header):
    Path("x.npy").write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(16))


def cut_short():
    np.save("x.npy", np.zeros(4, "float32"))
    os.truncate("x.npy", 128 + 15)


def save_archive():
    with open("x.npy", "wb") as file:
        np.savez(file, x=BLOCK)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: None, "cannot be read"),
        (lambda: os.mkdir("x.npy"), "is a folder"),
        (lambda: Path("x.npy").touch(), "is empty"),
        (lambda: np.savetxt("x.npy", [1, 2]), "is not a .npy file"),
        (save_archive, ".npz"),
        (cut_short, "15 of 16 bytes"),
        (lambda: np.save("x.npy", np.array([{}])), "pickled"),
        (lambda: np.save("x.npy", np.zeros(4, "f4,f4")), "records"),
        (lambda: np.save("x.npy", np.zeros(4, "datetime64[s]")), "M8[s]"),
        (lambda: np.save("x.npy", np.zeros(4)), "holds float64. Convert it: array.astype('float32')"),
        (lambda: np.save("x.npy", np.zeros((1,) * 17, "f4")), "more than 16 dimensions"),
        (lambda: save_with_header(b"{'descr': '<f4', 'shape': (4611686018427387905, 4)}"), "impossibly large"),
        (lambda: save_with_header(b"{'descr': '<f4', 'shape': (-4,)}"), "damaged header"),
    ],
)
def test_bad_files_are_named_and_nothing_is_written(write, message):
    write()
    done = indwell("run", ADD_ONE, "--input", "x=x.npy", "--output-dir", "out", status=1)
    assert message in done.stderr
    assert "'x.npy'" in done.stderr
    assert not done.stdout
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", ADD_ONE], "'x'"),
        (["run", ADD_ONE, "--input", "z=x.npy"], "no input 'z'. It has 'x'"),
        (["run", ADD_ONE, "--input", "x=x.npy", "--output-dir", "x.npy"], "cannot make the folder"),
        (["inspect", "absent.onnx"], "absent.onnx"),
        (["bench", ADD_ONE, "--shape", "x=5"], "'x'"),
        (["bench", ADD_ONE, "--shape", "x=99999999999x99999999999"], "larger than the device's memory"),
    ],
)
def test_failures(arguments, message):
    np.save("x.npy", np.zeros(4, "float32"))
    assert message in indwell(*arguments, status=1).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["fly"],
        ["run"],
        ["run", ADD_ONE, "--device", "gpu"],
        ["run", ADD_ONE, "--budget", "much"],
        ["run", ADD_ONE, "--executor", "ort"],
        *(["bench", ADD_ONE, "--shape", shape] for shape in ["4", "x=", "x=4x", "x=-4", "x=2.5"]),
    ],
)
def test_wrong_usage(arguments):
    done = indwell(*arguments, status=2)
    assert done.stderr
    assert not done.stdout


def test_names_stay_text():
    names = [("a=b", "../../escape"), ("a", 'q"\\\n\x1b[2J\x9b\u202e名')]
    model = identity(names=names, shape=["n\x07"])
    np.save("b=1.npy", np.float32([1]))
    np.save("2.npy", np.float32([2]))
    ran = indwell("run", "--input", "a=b=b=1.npy", "--input", "a=2.npy", model, "--output-dir", "out/deep")
    assert [np.load(file)[0] for file in sorted(Path("out").rglob("*.*"))] == [1, 2]
    assert len(ran.stdout.splitlines()) == 2
    described = indwell("inspect", model, "--json").stdout
    assert [port["name"] for port in json.loads(described)["outputs"]] == [y for _, y in names]
    for text in (ran.stdout, described, indwell("inspect", model).stdout):
        assert not set(text) & set("\x1b\x9b\x07\u202e")
    assert "名" in ran.stdout


def test_inspect_shows_open_dimensions():
    assert "x  float32 [batch, 3, ?]" in indwell("inspect", identity(shape=["batch", 3, None])).stdout


def test_bench():
    model = identity(shape=["batch", 3])
    shapes = ["--shape", "x=2x3", "--shape", "x=5x3"]
    report = json.loads(indwell("bench", model, *shapes, "--seconds", "0.01", "--json").stdout)
    assert report["shapes"] == [{"x": [2, 3]}, {"x": [5, 3]}]
    assert 0 < report["submit_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["memory"]["reserved"] > 0
    done = indwell("bench", model, "--seconds", "0")
    assert "using 1x3" in done.stderr
    assert "reserved" in done.stdout


def test_inputs_follow_the_named_dimensions_of_those_given():
    model = identity(names=[("ids", "y"), ("mask", "z")], shape=["batch", "length"])
    done = indwell("bench", model, "--shape", "ids=1x128", "--shape", "ids=2x7", "--seconds", "0", "--json")
    assert json.loads(done.stdout)["shapes"] == [{"ids": [1, 128], "mask": [1, 128]}, {"ids": [2, 7], "mask": [2, 7]}]
    assert "is open" not in done.stderr
    np.save("mask.npy", np.ones((3, 5), "float32"))
    done = indwell("bench", model, "--input", "mask=mask.npy", "--seconds", "0", "--json")
    assert json.loads(done.stdout)["shapes"] == [{"ids": [3, 5], "mask": [3, 5]}]


def test_profile_needs_the_engine_and_one_shape():
    done = indwell("profile", ADD_ONE, "--device", "cpu", "--trace", "trace.json", status=1)
    assert "only the engine profiles" in done.stderr
    assert not Path("trace.json").exists()
    assert "one --shape" in indwell("profile", ADD_ONE, "--shape", "x=4", "--shape", "x=5", status=2).stderr


def test_doctor():
    report = json.loads(indwell("doctor", "--json").stdout)
    assert report["ready"]["cpu"]
    assert report["libraries"][0]["path"] in indwell("doctor").stdout
    done = indwell("doctor", status=1, env={"INDWELL_ONNXRUNTIME": "nowhere"})
    assert "MISSING ONNX Runtime" in done.stdout
    assert "pip install" in done.stdout


def test_inspect_says_whether_the_engine_covers_a_model():
    assert json.loads(indwell("inspect", ADD_ONE, "--json").stdout)["engine"] == {
        "covered": True,
        "uncovered": [],
        "steps": 1,
    }
    model = onnx.load(identity(shape=[2, 2]))
    model.graph.node[0].CopyFrom(helper.make_node("Det", ["x"], ["y"], name="area"))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "model.onnx")
    engine = json.loads(indwell("inspect", "model.onnx", "--json").stdout)["engine"]
    assert not engine["covered"]
    assert engine["uncovered"] == [{"node": "area", "op": "Det", "reason": "the engine lacks this operator"}]
