import csv
import json

import pytest

import fadeproof as fp
from fadeproof import InputError
from fadeproof.formats.output import publishing, replacing, write_csv

from toys import noise


def publish(folder, *names):
    with publishing(folder, {"format": 1}) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(name)


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_run_removes_only_the_stale_files_of_the_last(tmp_path):
    publish(tmp_path, "figures/old.png", "figures/kept.png")
    (tmp_path / "figures" / "mine.png").write_text("the user's own")
    publish(tmp_path, "figures/kept.png")
    assert set(listing(tmp_path)) == {"figures/kept.png", "figures/mine.png", "results.json"}


@pytest.mark.parametrize("name", ["frames.csv", "results.json", "figures/confusion.png"])
def test_a_file_that_no_run_wrote_is_never_replaced(tmp_path, name):
    (tmp_path / "figures").mkdir()
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="did not write it"):
        publish(tmp_path, "frames.csv", "figures/confusion.png")
    assert listing(tmp_path) == {name: b'{"mine": 1}'}


def test_results_among_the_data_are_not_read_as_data(tmp_path):
    fp.save(tmp_path / "QPSK.npz", fp.Frames(noise(3)))
    publish(tmp_path / "out", "evidence/worst-case.npz")
    (tmp_path / "results.json").write_text('{"format": "npz", "files": ["QPSK.npz"]}')
    assert len(fp.load(tmp_path)) == 3


def test_a_listed_file_outside_the_folder_is_never_removed(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").write_text("")
    (tmp_path / "out" / "results.json").write_text(
        json.dumps({"format": 1, "files": ["../precious", str(tmp_path / "precious")]})
    )
    publish(tmp_path / "out")
    assert (tmp_path / "precious").exists()


def test_an_interrupted_write_leaves_everything_as_it_was(tmp_path):
    publish(tmp_path, "report.html")
    before = listing(tmp_path)

    def interrupt(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), publishing(tmp_path, {}) as scratch:
        interrupt(scratch / "report.html")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "report.html") as path:
        interrupt(path)
    assert listing(tmp_path) == before


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    write_csv(tmp_path / "table.csv", ["=name"], [["=1+1"], ["@x"], ['a,"b"\n'], [-3.5]])
    with (tmp_path / "table.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=name", "'=1+1", "'@x", 'a,"b"\n', "-3.5"]
