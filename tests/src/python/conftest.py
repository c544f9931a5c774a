import pytest

import tilegen

HAS_GPU = not tilegen.doctor()["driver"].startswith("unavailable")
ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="no GPU")]


@pytest.fixture(params=["sim", pytest.param(0, marks=ON_GPU)])
def device(request):
    """Where host arrays are multiplied."""
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=ON_GPU)])
def torch_device(request):
    return request.param
