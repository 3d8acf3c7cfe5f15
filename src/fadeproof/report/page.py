"""`report.html`: one offline page, with its figures inside it."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fadeproof.report.figures import save_figures

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fadeproof.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(folder: Path, template: str, figures: dict[str, Figure], **context: Any) -> None:
    """Write the figures and `report.html`. The template extends `base.html`, which needs `provenance`."""
    images = {
        name: "data:image/png;base64," + base64.b64encode(png).decode()
        for name, png in save_figures(figures, folder).items()
    }
    page = _TEMPLATES.get_template(template).render(images=images, **context)
    (folder / "report.html").write_text(page, encoding="utf-8")
