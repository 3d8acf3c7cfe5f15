import pytest
import torch

from fadeproof.core.seeds import Streams
from fadeproof.ofdm import learned


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Trained weights go to a folder of the test's own."""
    monkeypatch.setenv("FADEPROOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(learned, "train", lambda *_: pytest.fail("a network was trained"))


@pytest.fixture(scope="session")
def streams():
    return lambda count: Streams.of(0, "tests", torch.arange(count))
