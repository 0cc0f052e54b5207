"""Every command under bad paths, broken streams and interruptions."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import FIXTURES, LAG, REACH

from sim2real import Study, errors, open_run
from sim2real.cli import commands, main
from sim2real.cli.arguments import parser

(PARSERS,) = [action.choices for action in parser()._actions if action.dest == "command"]
USES = [
    "run ?", "run {reach} --out ?", "run {reach} --set env=?", "run {reach} --set prior=?",
    "run {reach} --set target.reuse=?",
    "run {reach} --set method.name=mine --set method.mine.class=?/a.py:A",
    "record ?", "record {lag} --out ?", "record {lag} --policy ?",
    "identify ? {log}", "identify {lag} ?", "identify {lag} {log} --validate ?",
    "identify {lag} {log} --out ?",
    "compare ? --methods nominal", "compare {reach} --methods nominal --out ?",
    "robustness ? mass", "robustness {run} mass --out ?/a.png",
    "check ?", "check-robot ?", "serve ?", "status ?", "evaluate ?",
    "deploy ?", "deploy {run} --study ?", "deploy {run} --out ?",
    "replay ? {log}", "replay {lag} ?", "replay {lag} {log} --out ?",
    "logs ?", "logs {log} --study ?",
    "export ? --format c --out a.c", "export {run} --format c --out ?",
    "export {run} --format onnx --out ?", "export {run} --format csv --out ?",
    "report ?", "report {run} --out ?/a.html",
    "new ?", "new a --from ?", "new a --mjcf ?",
]  # fmt: skip
"""Each place where a command takes a path, as a `?`."""


@pytest.mark.parametrize("use", USES)
def test_a_path_that_cannot_exist_is_refused_at_once(cli, finished, chirps, use):
    log = chirps.folder / "episode-0.csv"
    words = [w.format(reach=REACH, lag=LAG, run=finished.folder, log=log) for w in use.split()]
    Path("loop").symlink_to("loop")
    for path in ("x" * 300, "new/" + "x" * 300, "~nouser/a", "loop"):
        found = cli(*(word.replace("?", path) for word in words), "--json", status=2)
        assert found["kind"] == "input" and path.partition("/")[0] in found["error"]
        assert list(Path().iterdir()) == [Path("loop")]


def test_the_table_has_every_command():
    assert {use.split()[0] for use in USES} == set(PARSERS) - {"list"}


def test_a_name_may_start_with_a_tilde(cli):
    cli("record", LAG, "--out", "./~logs")
    assert cli("status", "~logs", "--json")["state"] == "finished"


@pytest.mark.parametrize("command", [*PARSERS, "no-command"])
def test_wrong_arguments_are_one_json_object(cli, command):
    found = cli(command, "--json", "--no-such-flag", status=2)
    assert (found["kind"], found["exit_status"]) == ("input", 2) and "--help" in found["error"]
    assert cli(command, "--no-such-flag", status=2).startswith("usage: sim2real")


@pytest.mark.parametrize(
    ("error", "kind", "status"),
    [
        (errors.PolicyFault("why"), "input", 2),
        (PermissionError(13, "Permission denied", "file"), "input", 2),
        (errors.StorageError("why"), "storage", 2),
        (errors.WorkerLost("why"), "cluster", 2),
        (errors.TargetFault("why"), "target", 3),
        (errors.Aborted("why"), "aborted", 130),
        (KeyboardInterrupt(), "interrupted", 130),
        (ZeroDivisionError("why"), "unexpected", 1),
        (SystemExit(0), "unexpected", 1),
    ],
)
def test_any_error_is_one_json_object(monkeypatch, capsys, error, kind, status):
    def fail(_):
        print("not JSON")
        error.add_note("A note.")
        raise error

    monkeypatch.setattr(commands, "status", fail)
    assert main(["status", "folder", "--json"]) == status
    out, err = capsys.readouterr()
    found = json.loads(out)
    assert found == {"error": found["error"], "kind": kind, "exit_status": status}
    assert found["error"].endswith("\nA note.")
    assert ("Traceback" if status == 1 else found["error"]) in err


def process(*arguments, **options):
    command = [sys.executable, "-m", "sim2real", *map(str, arguments)]
    return subprocess.run(command, timeout=120, check=False, **options)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_study_goes_on_when_nobody_reads(closed_pipe, tmp_path):
    study = shutil.copytree(REACH, tmp_path / "env")
    with (study / "env.py").open("a") as file:
        file.write("print('loading', flush=True)\n")
    arguments = "run", study, "--set", "method.name=nominal", "--out", tmp_path / "run"
    assert process(*arguments, stdout=closed_pipe, stderr=closed_pipe).returncode == 0
    assert open_run(tmp_path / "run").summary["state"] == "finished"


def test_a_study_in_python_goes_on_when_nobody_reads(closed_pipe, tmp_path, monkeypatch):
    stream = io.TextIOWrapper(io.FileIO(closed_pipe, "w", closefd=False), write_through=True)
    monkeypatch.setattr(sys, "stderr", stream)
    assert Study.load(LAG).record("chirp", 2, tmp_path).summary["state"] == "finished"


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("no-command", 2)])
def test_a_closed_stream_leaves_the_exit_status(closed_pipe, argument, status):
    assert process(argument, stdout=closed_pipe, stderr=closed_pipe).returncode == status
    assert process(argument, preexec_fn=lambda: os.closerange(1, 3)).returncode == status


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_stdout_is_an_error_with_a_cause(finished):
    with Path("/dev/full").open("wb") as full:
        done = process("status", finished.folder, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("sim2real: cannot write to stdout: No space left")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("encoding", "shown"), [("ascii", rb"\xe9\u8155"), ("cp1252", b"\xe9\\u8155")]
)
def test_a_letter_that_the_console_lacks_is_escaped(tmp_path, monkeypatch, encoding, shown):
    for stream, status in (("stdout", 0), ("stderr", 2)):
        monkeypatch.setattr(sys, stream, console := io.TextIOWrapper(io.BytesIO(), encoding))
        assert main(["new", str(tmp_path / "é腕")]) == status
        assert shown in console.buffer.getvalue()


@pytest.mark.parametrize("key", ["prior", "target.reuse"])
def test_an_ignored_source_must_exist_until_the_run_has_begun(cli, key):
    study = REACH, "--set", f"{key}=earlier", "--set", "method.name=nominal"
    run = "run", *study, "--out", "run"
    for arguments in (run, ("check", *study), ("compare", *study, "--methods", "nominal")):
        message = cli(*arguments, status=2)
        assert f"{key}: " in message and "earlier" in message
    assert not list(Path().iterdir())
    shutil.copytree(FIXTURES / "identify-format-1", "earlier")
    first = cli(*run, "--json")
    shutil.rmtree("earlier")
    assert cli(*run, "--json") == first
    assert cli("evaluate", "run", "--episodes", 1, "--json")["returns"]
