"""Reading, copying, cutting back and reordering a state."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import indwell

DECODER = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
    decoder (float[b, 2, 1, 3] x, float[b, 2, t, 3] past, int64[b] count)
        => (float[b, 2, u, 3] present, int64[b] next, float[b, 2, 1, 3] y) <int64[1] axes = {2}, int64 one = {1}> {
        present = Concat<axis = 2>(past, x)
        next = Add(count, one)
        y = ReduceSum(present, axes)
    }""").SerializeToString()
START = np.arange(18, dtype=np.float32).reshape(3, 2, 1, 3)


def start(device):
    session = indwell.Session(DECODER, device)
    return session, session.create_state({"present": "past", "next": "count"}, {"past": START, "count": np.arange(3)})


@pytest.mark.parametrize("queued", [False, True])
def test_random_changes_to_states_match_numpy(device, queued):
    (session, first), random = start(device), np.random.default_rng(0)
    streams = [session.device.create_stream() if queued else None for _ in range(2)]
    states = [(first, START, np.arange(3))]
    for turn in range(80):
        which, stream = random.integers(len(states)), streams[turn % 2]
        state, past, count = states[which]
        match random.choice(["run", "run", "run", "reorder", "reorder", "truncate", "copy", "reset"]):
            case "run":
                x = random.integers(0, 9, (len(count), 2, 1, 3)).astype(np.float32)
                past, count = np.concatenate([past, x], 2), count + 1
                y = session.run({"x": x}, "y", stream=stream, state=state)["y"]
                assert_array_equal(np.asarray(y), past.sum(2, keepdims=True))
            case "reorder":
                beams = random.integers(len(count), size=random.integers(1, 5))
                state.reorder(0, beams, stream=stream)
                past, count = past[beams], count[beams]
            case "truncate":
                past = past[:, :, : random.integers(past.shape[2] + 1)]
                state.truncate(-2, past.shape[2], "past", stream=stream)
            case "copy":
                states.append((state.copy(stream=stream), past, count))
            case "reset":
                state.reset()
                past, count = START, np.arange(3)
        states[which] = state, past, count
        assert_array_equal(np.asarray(state.read("past", stream=stream)), past, strict=True)
    for state, past, count in states:
        assert_array_equal(state.read("past"), past, strict=True)
        assert_array_equal(state.read("count"), count)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.read("present"), "feeds no input 'present'.*'past'"),
        (lambda state: state.truncate(2, 0), "'count' has the shape .3., and so no axis 2"),
        (lambda state: state.truncate(2, 2, "past"), "has 1 places along axis 2"),
        (lambda state: state.truncate(2, -1, "past"), "cannot keep -1"),
        (lambda state: state.truncate(1, 1, "past"), "fixes axis 1 of input 'past' at 2"),
        (lambda state: state.reorder(0, [0, 3]), "has 3 places along axis 0"),
        (lambda state: state.reorder(0, [-(2**63), 2**63 - 1]), "has 3 places along axis 0"),
        (lambda state: state.reorder(0, [0], ["past", "x"]), "feeds no input 'x'"),
    ],
)
def test_a_change_that_does_not_fit_leaves_the_state_as_it_was(device, change, message):
    _, state = start(device)
    with pytest.raises(indwell.Error, match=message):
        change(state)
    assert_array_equal(state.read("past"), START, strict=True)
    assert_array_equal(state.read("count"), np.arange(3))
