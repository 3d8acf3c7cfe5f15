from fadeproof.report import figures


def test_a_pdf_embeds_a_truetype_font_as_publishers_ask(shipped_style, monkeypatch, tmp_path):
    monkeypatch.setattr(figures, "_STYLE", shipped_style)
    figure = figures.new_figure()
    figure.subplots().set_xlabel("PSR (dB), ε²")
    figures.save_figures({"one": figure}, tmp_path)
    content = (tmp_path / "figures" / "one.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
