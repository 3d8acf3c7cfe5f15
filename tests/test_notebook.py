"""What IPython hands to a notebook for each kind of result."""

import base64
import io
import re
from pathlib import Path

import matplotlib.image
import pytest
from IPython.core.formatters import DisplayFormatter

import fadeproof as fp

from toys import CLASSES, tones, trained_cnn

STORED = Path(__file__).parent / "stored"


def judged(verb, frames=None, **options):
    return verb(fp.Receiver(trained_cnn(), CLASSES, "unit-power"), frames or tones(20), **options)


def all_wrong():
    return fp.Frames(tones(20).samples, (tones(20).labels + 1) % 5, CLASSES)


RESULTS = {
    "audit": lambda: judged(fp.audit, threats="worst-case"),
    "audit of nothing": lambda: judged(fp.audit, all_wrong(), threats="worst-case"),
    "stress": lambda: judged(fp.stress, impairments="gain"),
    "compare": lambda: fp.compare(STORED / "stress-1", STORED / "stress-1"),
    "certify": lambda: judged(fp.certify, sigma=0.2, votes=50, attack=False),
    "estimate": lambda: fp.estimate("ls", snr_db=[0, 10], frames=8),
    "train": lambda: fp.train(tones(100), "pet-cgdnn", epochs=2),
}


def shown(value):
    return DisplayFormatter().format(value)[0]


@pytest.mark.parametrize("verb", RESULTS)
def test_a_result_shows_its_table_its_figure_and_its_notes(verb):
    result = RESULTS[verb]()
    html = shown(result)["text/html"]
    assert result.table().__html__() in html
    image = matplotlib.image.imread(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', html)[1])))
    assert image.shape[1] > 400
    assert image.std() > 0.03  # not blank
    assert ("already misclassified" in html) == (verb == "audit of nothing")


def test_a_figure_shows_without_pyplot():
    assert "image/png" in shown(RESULTS["estimate"]().plot("ber"))


def test_a_check_shows_its_verdict_and_text_stays_text(tmp_path):
    (tmp_path / "needs.toml").write_text('[[clean]]\nmin_accuracy = "100%"')
    receiver = fp.Receiver(trained_cnn(), CLASSES, "unit-power", name="<script>")
    html = shown(fp.check(fp.stress(receiver, tones(20), impairments="gain"), tmp_path / "needs.toml"))["text/html"]
    assert ("<table>" in html, "FAILED: 1 of 1" in html, "&lt;script&gt;" in html) == (True, True, True)


def test_the_facts_of_a_file_show_as_tables_and_a_spectrum(tmp_path):
    fp.save(tmp_path / "frames.npz", fp.Frames(tones(20).samples, tones(20).labels, ["<b>", *CLASSES[1:]]))
    html = shown(fp.inspect(tmp_path / "frames.npz"))["text/html"]
    assert (html.count("<table>"), html.count("<img"), "&lt;b&gt;" in html, "<b>" in html) == (2, 1, True, False)
