import json
import sys

import numpy as np
import onnx
import pytest
from onnx import parser
from test_cli import BUILD, in_empty_folder, indwell  # noqa: F401

EMULATOR = BUILD / "lib" / "libindwell-recording-driver.so"
pytestmark = pytest.mark.skipif(sys.platform != "linux" or not EMULATOR.exists(), reason="no emulator")


def save(text, **options):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> {text}')
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    onnx.save(model, "model.onnx", **options)
    return model


def check(*arguments, status):
    arguments = ["check", "model.onnx", "--device", "cuda", *arguments]
    return indwell(*arguments, status=status, env={"INDWELL_CUDA_DRIVER": str(EMULATOR)}).stdout


def report(*arguments, status):
    return json.loads(check("--json", *arguments, status=status))


NOISY = """g (float[N] x) => (float[N] quiet, float[N] loud) {
  unrelated = RandomUniformLike(x)
  before = Exp(x)
  noise = RandomUniformLike(before)
  quiet = Neg(before)
  loud = Add(noise, before)
}"""


def test_it_names_the_first_node_behind_an_output_that_differs():
    model = save(NOISY)
    model.graph.node.reverse()
    onnx.save(model, "model.onnx")
    found = report("--shape", "x=100", status=1)
    assert [(each["name"], each["agrees"]) for each in found["outputs"]] == [("quiet", True), ("loud", False)]
    assert (found["executor"], found["agrees"]) == ("engine", False)
    assert [found["first_parting"][key] for key in ("node", "op", "output")] == [
        "make_noise",
        "RandomUniformLike",
        "noise",
    ]
    text = check("--shape", "x=100", status=1)
    assert "DIFFERS  loud" in text
    assert "first part at node 'make_noise' (RandomUniformLike)" in text
    assert report("--shape", "x=100", "--tolerance", "1", status=0)["first_parting"] is None


def test_it_measures_tf32_on_the_given_input_with_external_weights():
    model = save("g (float[17,2] x) => (float[17,1] y) { p = MatMul(x, w)  y = Abs(p) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([[1 + 2**-12], [-0.5]]), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0, location="weights")
    np.save("x.npy", np.ones((17, 2), np.float32))  # fewer rows would not be rounded
    assert report("--input", "x.npy", status=0)["outputs"][0]["error"] == pytest.approx(2**-12 / (0.5 + 2**-12))
    assert report("--input", "x.npy", "--tolerance", "1e-4", status=1)["first_parting"]["op"] == "MatMul"


def test_a_difference_that_only_fusing_makes_is_found():
    save("g (float[8] x) => (float[8] y) <float k = {1e8}> { far = Add(x, k)  near = Sub(far, k)  y = Softmax(near) }")
    found = report(status=1)["first_parting"]
    assert (found["node"], found["fused"]) == ("make_near", True)


@pytest.mark.parametrize(
    ("output", "node", "error", "detail"),
    [
        ("float16[2] y", "h = Cast<to=10>(near)  y = Add(h, h)", 0.5, "element 0 is 1, and 0 on the CPU"),
        ("float[2] y", "y = Div(near, near)", None, "element 0 is 1, and "),
        (
            "bool[2] y",
            "none = Sub(near, near)  some = Relu(near)  y = Greater(some, none)",
            0.5,
            "1 of 2 elements differ",
        ),
        ("int64[1,N] y", "y = NonZero(near)", None, "the shape is 1x2, and 1x1 on the CPU"),
    ],
)
def test_each_kind_of_output_has_its_error(output, node, error, detail):
    # The engine cancels the two constants, and the CPU loses 0.5 between them.
    body = "far = Add(x, k)  back = Sub(far, k)  near = ReduceSum<keepdims=0>(back, axis)"
    save(f"g (float[2,1] x) => ({output}) <float k = {{1e7}}, int64[1] axis = {{1}}> {{ {body} {node} }}")
    np.save("x.npy", np.float32([[0.5], [1]]))
    (found,) = report("--input", "x.npy", status=1)["outputs"]
    assert found["error"] == error
    assert found["detail"].startswith(detail)


def test_equal_nans_sequences_and_strings_agree():
    save("""g (float[4] x) => (float[4] y, seq(float[1]) parts, string[4] words) {
      n = Neg(x)  y = Log(n)  parts = SplitToSequence(x)  words = Cast<to=8>(x) }""")
    found = json.loads(indwell("check", "model.onnx", "--device", "cpu", "--json").stdout)
    assert [each["error"] for each in found["outputs"]] == [0, 0, 0]


@pytest.mark.parametrize("tolerance", ["-1", "nan", "inf", "loose"])
def test_a_wrong_tolerance_is_wrong_usage(tolerance):
    save(NOISY)
    assert "--tolerance" in indwell("check", "model.onnx", f"--tolerance={tolerance}", status=2).stderr


def test_on_halves_it_gives_each_nodes_headroom_and_the_speed():
    model = save("""g (float[4, 16] x) => (float[4, 16] y) {
      loud = MatMul(x, ones)
      y = MatMul(loud, small)
    }""")
    for name, value in (("ones", 1), ("small", 1 / 16)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((16, 16), value, np.float32), name))
    onnx.save(model, "model.onnx")
    for level, stored, redone in ((2, "fp16", 0), (8192, "fp32", 1)):
        np.save("x.npy", np.full((4, 16), level, np.float32))
        found = report("--precision", "fp16", "--input", "x=x.npy", status=0)["precision"]
        (loud,) = (step for step in found["steps"] if step["nodes"] == ["make_loud"])
        assert (loud["type"], loud["headroom"], found["redone_runs"]) == (stored, 65504 / (16 * level), redone)
        assert min(found["fp16_ms"], found["fp32_ms"]) > 0
        if not redone:
            assert "2.05e+03x         32  fp16    MatMul: make_loud" in check(
                "--precision=fp16", "--input=x=x.npy", status=0
            )


def test_it_says_when_nothing_ran_on_halves():
    save("g (float[4] x) => (float[4] y) { y = Neg(x) }")
    assert "Nothing ran on halves" in check("--precision", "fp16", status=0)
    assert "precision" not in report(status=0)
