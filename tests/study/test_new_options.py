"""A later release adds an option to a bundled part, and stored runs go on as they began."""

import shutil
from typing import Annotated

import pytest
from helpers import FIXTURES, LAG, REACH

from sim2real import Study, open_run
from sim2real.base.options import Formerly
from sim2real.study.components import BUNDLED


@pytest.fixture
def add_option(monkeypatch):
    """Give a bundled part the option `new`. Returns the values with which `verb` is then called."""

    def add(role, name, verb):
        kind, seen = BUNDLED[role][name], []

        class Later(kind):
            new: Annotated[int, Formerly(0)] = 1

        def spy(self, *arguments):
            seen.append(self.new)
            return getattr(kind, verb)(self, *arguments)

        setattr(Later, verb, spy)
        monkeypatch.setitem(BUNDLED[role], name, Later)
        return seen

    return add


def copy(name, tmp_path):
    return open_run(shutil.copytree(FIXTURES / name, tmp_path / "old"))


def test_a_stored_run_goes_on_without_a_new_option_and_a_new_run_gets_it(
    tmp_path, add_option, caplog
):
    searched, trained = (
        add_option("method", "bayrn", "search"),
        add_option("learner", "cma", "train"),
    )
    old = copy("run-format-1", tmp_path)
    table = old.provenance["study"] | {"target.episodes": 8}
    Study(table, REACH).run(old.folder, progress=False)
    assert not caplog.text
    study = Study(table | {"learner.cma.new": 2}, REACH)
    study.evaluate(study.run(old.folder, progress=False), 1)
    assert "began before learner.cma.new existed" in caplog.text
    assert (searched, set(trained)) == ([0, 0], {0})
    assert not any(key.endswith(".new") for key in open_run(old.folder).provenance["identity"])

    trained.clear()
    new = study.run(tmp_path / "new", progress=False)
    Study.of(new).run(new.folder, progress=False)
    assert (searched[2:], set(trained)) == ([1, 1], {2})
    assert new.provenance["identity"]["learner.cma.new"] == 2


def test_new_seeds_of_a_stored_comparison_go_as_its_first_did(tmp_path, add_option):
    searched, trained = (
        add_option("method", "sprl", "search"),
        add_option("learner", "ppo", "train"),
    )
    old = copy("compare-format-1", tmp_path)
    study = Study(open_run(old.folder / "sprl-seed0").provenance["study"], REACH)
    assert study.compare(["sprl"], 2, old.folder).summary["methods"]["sprl"]["failed"] == 0
    assert set(searched) == set(trained) == {0}


def test_an_identification_is_found_under_its_default_name(
    tmp_path, monkeypatch, add_option, chirps
):
    monkeypatch.chdir(tmp_path)
    logs, key = chirps.folder / "episode-0.csv", "method.point-estimate.new"
    old = Study.load(LAG, {"method.name": "point-estimate"}).identify(logs, progress=False)
    before, inferred = old.provenance["identity"], add_option("method", "point-estimate", "infer")
    again = Study.load(LAG, {"method.name": "point-estimate", key: 2}).identify(logs)
    assert (again.folder, again.provenance["identity"], inferred) == (old.folder, before, [0])
