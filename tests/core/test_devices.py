import pytest
import torch

from fadeproof.core.devices import has_fast_bfloat16


@pytest.mark.parametrize(
    ("flags", "is_fast"),
    [
        pytest.param("sse4a avx2", False, id="Zen 3"),
        pytest.param("sse4a avx512_bf16", True, id="Zen 4"),
        pytest.param("avx512_bf16", False, id="Cooper Lake"),
        pytest.param("avx512_bf16 amx_bf16", True, id="Sapphire Rapids"),
        pytest.param("neon bf16", False, id="Arm"),
    ],
)
def test_bfloat16_is_taken_only_on_processors_where_it_gains(monkeypatch, flags, is_fast):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags.split(), True))
    assert has_fast_bfloat16(torch.device("cpu")) is is_fast
    assert not has_fast_bfloat16(torch.device("cuda"))
