"""Every public name of the real module is offered, or is listed in the manual and says what to use."""

import inspect
import re
from pathlib import Path

import onnxruntime
import pytest

import indwell.compat
from samples import TWO_OUTPUTS, X, load

MANUAL = (Path(__file__).parents[2] / "docs" / "compat.md").read_text()
ABSENT = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", MANUAL.partition("## Not offered")[2], re.M))))
# Left behind by the real module's own imports. `capi` is tested with install().
ACCIDENTS = {"capi", "contextlib", "import_capi_exception", "onnxruntime_validation"}
CLASSES = """InferenceSession IOBinding SessionIOBinding OrtValue SessionOptions RunOptions NodeArg ModelMetadata
OrtDevice OrtMemoryInfo OrtArenaCfg""".split()  # noqa: SIM905


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def instances():
    ort = indwell.compat
    session = load(ort, TWO_OUTPUTS)
    made = [session, session.io_binding(), session.get_inputs()[0], session.get_modelmeta(), ort.SessionOptions()]
    made += [ort.RunOptions(), ort.OrtValue.ortvalue_from_numpy(X), ort.OrtDevice.make("cpu", 0), ort.OrtArenaCfg({})]
    return [*made, session.get_input_memory_infos()[0]]


def parameters(function):
    return [each.name for each in inspect.signature(function).parameters.values() if each.kind != each.VAR_KEYWORD]


def test_the_module_has_every_name():
    assert set(public(onnxruntime)) - set(indwell.compat.__all__) == ACCIDENTS
    assert indwell.compat.__version__ == onnxruntime.__version__
    assert set(indwell.compat.get_all_providers()) == set(onnxruntime.get_all_providers())


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_every_member_with_the_same_keywords(name):
    theirs = getattr(onnxruntime, name)
    ours = next(each for each in instances() if isinstance(each, getattr(indwell.compat, name)))
    assert [member for member in public(theirs) if not hasattr(ours, member)] == []
    for member in public(theirs):
        if inspect.isfunction(function := getattr(theirs, member)) or inspect.ismethod(function):
            expected = parameters(function)
            assert parameters(getattr(type(ours), member))[: len(expected)] == expected, member


def test_enumerations_have_the_same_numbers():
    kinds = [name for name in public(onnxruntime) if hasattr(getattr(onnxruntime, name), "__members__")]
    assert len(kinds) > 10
    for name in set(kinds) - ABSENT:
        theirs = {key: int(value) for key, value in getattr(onnxruntime, name).__members__.items()}
        assert getattr(indwell.compat, name).__members__ == theirs


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    theirs, ours = getattr(onnxruntime, name)(), getattr(indwell.compat, name)()
    for member in public(theirs):
        if not callable(value := getattr(theirs, member)):
            assert getattr(ours, member) == (int(value) if hasattr(value, "name") else value), member


def test_every_exception_is_there():
    state = onnxruntime.capi.onnxruntime_pybind11_state
    names = [name for name, kind in vars(state).items() if inspect.isclass(kind) and issubclass(kind, Exception)]
    assert "InvalidArgument" in names
    assert all(issubclass(getattr(indwell.compat, name), indwell.Error) for name in names)


def test_what_refuses_is_what_the_manual_lists():
    refusing = set()
    for owner in (indwell.compat, *instances()):
        for name in public(owner):
            member = getattr(owner, name)
            if (
                inspect.isclass(member)
                and hasattr(member, "remedy")
                and issubclass(member, indwell.compat._absent.Absent)
            ):
                count = 0
            elif inspect.isroutine(member) and "NoReturn" in str(inspect.signature(member).return_annotation):
                count = len(parameters(member))
            else:
                continue
            with pytest.raises(NotImplementedError, match=rf"has no {name}\. (Use|Give|Merge) "):
                member(*[None] * count)
            refusing.add(name)
    assert refusing == ABSENT
    with pytest.raises(NotImplementedError, match="dense"):
        indwell.compat.SparseTensor.sparse_coo_from_numpy(X, X, X, None)
