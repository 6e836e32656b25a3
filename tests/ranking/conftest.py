import pytest

from rerank import Reranker


@pytest.fixture(scope="session", params=["decatt", "abcnn3"])
def model(request):
    return request.param


@pytest.fixture(scope="session")
def reranker(model):
    return Reranker(model)
