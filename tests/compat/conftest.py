import pytest

collect_ignore = ["packages"]


@pytest.fixture(params=["onnxruntime", "indwell.compat"])
def ort(request):
    """A test that takes this runs on the real module too, which shows that it expects the right thing."""
    return pytest.importorskip(request.param)
