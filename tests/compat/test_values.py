"""OrtValue and IOBinding, in host memory."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import indwell.compat
from samples import MODELS, SCALED, TWO_OUTPUTS, X, load


def test_a_value_shares_its_array(ort):
    array = X.reshape(2, 2).copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", array.ctypes.data, 16)
    assert (value.has_value(), value.is_tensor(), value.is_tensor_sequence()) == (True, True, False)
    value.update_inplace(array * 2)
    assert_array_equal(array.ravel(), X * 2)
    assert np.shares_memory(np.asarray(value), array)


def test_dlpack_goes_both_ways_with_no_copy(ort):
    array = X.copy()
    value = ort.OrtValue.from_dlpack(array)
    assert (value.data_ptr(), value.__dlpack_device__()) == (array.ctypes.data, (1, 0))
    del array
    assert_array_equal(np.from_dlpack(value), X)
    assert np.from_dlpack(value).ctypes.data == value.data_ptr()


def test_values_of_a_shape_and_of_types_that_numpy_lacks(ort):
    made = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], onnx.TensorProto.INT64)
    assert (made.shape(), made.numpy().dtype) == ([2, 3], np.int64)
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
    assert (value.data_type(), value.data_ptr()) == ("tensor(bfloat16)", bits.ctypes.data)


def test_runs_take_and_give_values(ort):
    session, x = load(ort, TWO_OUTPUTS), ort.OrtValue.ortvalue_from_numpy(X)
    (minus,) = session.run_with_ort_values(["minus"], {"x": x})
    assert_array_equal(minus.numpy(), -X)
    assert_array_equal(session.run(["twice"], {"x": minus})[0], -2 * X)
    (maps,) = load(ort, MODELS / "value_zip_map.onnx").run_with_ort_values(
        None, {"x": ort.OrtValue.ortvalue_from_numpy(X.reshape(2, 2))}
    )
    assert (maps.is_tensor(), maps.data_type()) == (False, "seq(map(string,tensor(float)))")


def test_pointers_are_read_and_written_on_each_run(ort):
    session, x, minus = load(ort, TWO_OUTPUTS), X.copy(), np.zeros(4, "f")
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("minus", "cpu", 0, onnx.TensorProto.FLOAT, [4], minus.ctypes.data)
    binding.bind_output("twice")
    session.run_with_iobinding(binding)
    copies, twice = binding.copy_outputs_to_cpu(), binding.get_outputs()[1]
    x += 1
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_array_equal(minus, -x)
    assert_array_equal(twice.numpy(), x * 2)
    assert_array_equal(copies, [-X, X * 2])


def test_one_value_can_be_both_input_and_output(ort):
    session, state = load(ort, SCALED), ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding = ort.IOBinding(session)
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert_array_equal(state.numpy(), X * 4)


def test_an_output_with_no_memory_follows_its_shape():
    session = load(indwell.compat, TWO_OUTPUTS)
    binding = session.io_binding()
    binding.bind_output("minus")
    for count in (4, 2, 0, 3):
        binding.bind_cpu_input("x", X[:count])
        session.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu()[0], -X[:count])


def test_vectors_of_values():
    ort = indwell.compat
    feeds, fetches, copied = ort._value.OrtValueVector(), ort._value.OrtValueVector(), np.zeros(4, "f")
    feeds.push_back(X.__dlpack__(), False)
    load(ort, TWO_OUTPUTS).run_with_ortvaluevector(
        None, ["x"], feeds, ["minus"], fetches, [ort.OrtDevice.make("cpu", 0)]
    )
    ort.copy_tensors(fetches, [ort.OrtValue.ortvalue_from_numpy(copied)])
    assert_array_equal(copied, -X)


def test_bad_bindings_are_refused_and_leave_it_usable():
    ort = indwell.compat
    session, short = load(ort, TWO_OUTPUTS), np.zeros(3, "f")
    binding = session.io_binding()
    faults = {
        "no input 'z'": lambda: binding.bind_cpu_input("z", X),
        "no output 'z'": lambda: binding.bind_output("z"),
        "null": lambda: binding.bind_input("x", "cpu", 0, np.float32, [4], 0),
        "negative": lambda: binding.bind_input("x", "cpu", 0, np.float32, [-4], X.ctypes.data),
        "no element type 99": lambda: binding.bind_input("x", "cpu", 0, 99, [4], X.ctypes.data),
        "'dml'": lambda: binding.bind_output("minus", "dml"),
        "needs an element_type": lambda: binding.bind_output("minus", buffer_ptr=short.ctypes.data),
        "no output is bound": lambda: session.run_with_iobinding(binding),
        "another session": lambda: load(ort, TWO_OUTPUTS).run_with_iobinding(binding),
        "cannot fill": lambda: ort.OrtValue.ortvalue_from_numpy(short).update_inplace(X),
        "not contiguous": lambda: ort.OrtValue.from_dlpack(X[::2]),
    }
    for words, fault in faults.items():
        with pytest.raises((ort.InvalidArgument, ValueError), match=words):
            fault()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("minus", ort.OrtValue.ortvalue_from_numpy(short))
    with pytest.raises(ort.InvalidArgument, match=r"shape \[4\], and was bound with \[3\]"):
        session.run_with_iobinding(binding)
    binding.bind_cpu_input("x", X[:3])
    session.run_with_iobinding(binding)
    assert_array_equal(short, -X[:3])
