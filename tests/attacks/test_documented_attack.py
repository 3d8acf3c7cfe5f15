import re
from pathlib import Path

import pytest

from toys import half_db, tones, trained_cnn, worst_case


def test_the_worked_example_is_short_and_about_as_strong_as_pgd(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "attacks.md").read_text(encoding="utf-8")
    code = re.search(r"## Your own attack.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert code.count("\n") < 20
    (tmp_path / "mine.py").write_text(code)
    attacks = [f"{tmp_path}/mine.py:margin_steps", "pgd"]
    result = worst_case(trained_cnn(), tones(60), attacks=attacks, psr_db=range(-16, 1, 2))
    assert half_db(result, attack="margin_steps") == pytest.approx(half_db(result, attack="pgd"), abs=1)
