import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from fadeproof.attacks import one_for_all, plans, slow_search
from fadeproof.cli import app
from fadeproof.evaluation import surrogates
from fadeproof.report import figures

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def _skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public radio data and third-party models, which the project does not ship."""
    folder = Path(os.environ.get("FADEPROOF_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        _skip_outside_ci(f"no test data at {folder}: set FADEPROOF_TEST_DATA")
    return folder


@pytest.fixture(autouse=True, scope="session")
def shipped_style():
    """The figures' real style. Other tests draw glyphs instead, as embedding a font takes much of a report's time."""
    style = dict(figures._STYLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(figures._STYLE, "pdf.fonttype", 3)
        yield style


@pytest.fixture(scope="module")
def short_far_search():
    """For tests of anything but its strength: most frames of a toy are far, so that search takes most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slow_search, "_FAR_TURNS", 20)
        patch.setattr(slow_search, "_FAR_TURNS_IF_RECURRENT", 20)
        yield


@pytest.fixture(scope="module")
def short_plans(short_far_search):
    """For tests of anything but how strong an adversary in doubt is, whose plans take most of an audit's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "_IN_DOUBT", replace(plans._IN_DOUBT, turns=8))
        patch.setattr(one_for_all, "_TURNS", 20)
        yield


@pytest.fixture
def short_surrogate_training(monkeypatch):
    """For tests of anything but how well a surrogate imitates."""
    monkeypatch.setattr(surrogates, "_STEPS", 40)


@pytest.fixture
def unrendered(monkeypatch):
    """For tests that never look at a figure: rendering is most of a small run's time, and each report has its test."""
    monkeypatch.setattr("fadeproof.report.page.save_figures", lambda figures, folder: dict.fromkeys(figures, b""))


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process and check its exit status."""

    def run(*words, status=0):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        _skip_outside_ci("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Open a report in Chromium, and check that it asks for no other file, logs no error and shows every image."""
    context = browser.new_context(offline=True)

    def open_(path):
        page, events = context.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_
    context.close()
