import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, REACH, result

from sim2real import Episode, InputError, Study, load_policy, open_run
from sim2real.runs.journal import Journal


@pytest.fixture
def folder(tmp_path, finished):
    return shutil.copytree(finished.folder, tmp_path / "run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"learner.cma.generations": 31}, "learner.cma.generations was 30"),
        ({"parameters.slope.range": [0, 1]}, "parameters.slope was"),
        ({"parameters.action_delay.range": [0, 1]}, "parameters was"),
        ({"target.held-out.parameters.mass": 2}, "target.held-out.parameters was"),
    ],
)
def test_another_study_is_refused_and_the_run_is_untouched(folder, overrides, message):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        Study.load(REACH, overrides).run(folder)
    assert contents(folder) == before


def test_an_edited_env_is_named_but_a_moved_one_is_fine(folder, tmp_path):
    env = shutil.copytree(REACH, tmp_path / "env")
    assert Study.load(env).run(folder).summary["state"] == "finished"
    (env / "env.py").write_text((env / "env.py").read_text().replace("0.5 * s.speed", "s.speed"))
    with pytest.raises(InputError, match="the env differs in: dynamics"):
        Study.load(env).run(folder)


def test_a_newer_format_is_refused(folder):
    (folder / "run.json").write_text(json.dumps({"format": 2}))
    for action in (open_run, Study.load(REACH).run):
        with pytest.raises(InputError, match="Upgrade sim2real"):
            action(folder)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="is not a run"):
        Study.load(REACH).run(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_run_in_use_can_be_read_but_not_written(tmp_path):
    class Nosy:
        calls = 0

        def episode(self, env, policy, inputs, seed):
            self.calls += 1
            if self.calls == 5:
                run = open_run(tmp_path)
                self.seen = run.summary["state"], len(run.history), run.policy(np.zeros(3)).shape
                with pytest.raises(InputError, match="in use"):
                    Study.load(REACH).run(tmp_path)
            return Episode(float(self.calls))

    target = Nosy()
    Study.load(REACH, target=target).run(tmp_path, progress=False)
    assert target.seen == ("running", 2, (1,))


@pytest.mark.parametrize("name", ["journal/plan.json", "episodes/iter-1/episode-0.npz", "run.json"])
def test_a_damaged_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:50])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Study.load(REACH).run(folder)


def test_a_step_runs_once_and_never_pairs_new_inputs_with_old_results(tmp_path):
    value = {"a": [np.arange(2), np.eye(2)], "b": float("inf"), "c": None}
    Journal(tmp_path, 0).step("x/y", lambda _: value, {"size": 1})
    np.testing.assert_equal(Journal(tmp_path, 0).step("x/y", pytest.fail, {"size": 1}), value)
    with pytest.raises(InputError, match="another size"):
        Journal(tmp_path, 0).step("x/y", pytest.fail, {"size": 2})
    with pytest.raises(InputError, match="cannot name a step"):
        Journal(tmp_path, 0).step("../y", pytest.fail)


def test_provenance_has_the_resolved_study_and_the_versions(finished):
    provenance = finished.provenance
    assert provenance["study"]["method"]["bayrn"]["acquisition"] == "ei"
    assert provenance["versions"][0]["numpy"] == np.__version__
    assert {file.suffix for file in contents(finished.folder)} == {".json", ".npz"}


def test_a_run_of_format_1_opens_whole_and_continues(tmp_path):
    run = open_run(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "old"))
    summary = run.summary
    verdict = [e for name, e in run.episodes.items() if name.startswith("verdict/")]
    assert np.mean([episode.score for episode in verdict]) == summary["policy"]["mean"]
    rows = verdict[0].to_frame()[:-1]
    actions = load_policy(run.folder)(rows[["position", "speed", "goal"]])
    assert actions[:, 0] == pytest.approx(rows["force"].to_numpy())
    assert all(run.result(step) is not None for step in run.steps)

    study = Study(run.provenance["study"] | {"target.episodes": 8}, REACH)
    assert study.run(run.folder, progress=False).summary["history"][:3] == summary["history"]


def test_damaged_progress_is_rebuilt_from_the_journal(folder, finished):
    (folder / "progress.json").write_bytes(b"")
    assert result(Study.load(REACH).run(folder)) == result(finished)


def test_two_steps_cannot_share_a_name(tmp_path):
    journal = Journal(tmp_path, 0)
    journal.step("a", lambda _: 1)
    with pytest.raises(InputError, match="two steps are named a"):
        journal.step("a", lambda _: 2)


def test_a_project_that_moved_with_its_run_evaluates_and_keeps_its_study(tmp_path, finished):
    project = shutil.copytree(REACH, tmp_path / "old")
    Study.load(project).run(shutil.copytree(finished.folder, project / "run"))
    run = open_run(project.rename(tmp_path / "new") / "run")
    assert Study.of(run, {"target.episodes": 500}).evaluate(run, 1)["pooled"]["episodes"] == 4
    assert run.summary["budget"] == 14
