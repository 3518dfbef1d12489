import os

import pytest

import indwell

HAS_GPU = "INDWELL_REQUIRE_GPU" in os.environ or indwell.diagnose()["ready"]["cuda"]
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU")
collect_ignore = ["engine"]  # these run only when they are named


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param
