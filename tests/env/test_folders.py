import pytest
from helpers import REACH

from sim2real import InputError, load_env, new_env
from sim2real.env.fingerprint import fingerprint

SOURCE = (REACH / "env.py").read_text()
REWARD = "return exp(-20 * (s.position - s.goal) ** 2)"
LINE = SOURCE[: SOURCE.index(REWARD)].count("\n") + 1


def edited(folder, old, new):
    assert old in SOURCE
    (folder / "env.py").write_text(SOURCE.replace(old, new))
    return load_env(folder)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return 1 if s.position > 0 else 0", "in reward: a signal cannot decide an `if`"),
        ("return nothing", "NameError"),
        ("return (", "SyntaxError"),
        ("return s.positon", "in reward: unknown signal 'positon'. Did you mean 'position'"),
        ("import study_helper", r"from \.study_helper import"),
    ],
)
def test_an_error_names_its_line(tmp_path, line, message):
    (tmp_path / "study_helper.py").touch()
    with pytest.raises(InputError, match=rf"env.py, line {LINE}: .*{message}"):
        edited(tmp_path, REWARD, line)


def test_a_file_without_an_env_is_refused(tmp_path):
    with pytest.raises(InputError, match="must define `env"):
        edited(tmp_path, "env = Env(", "robot = Env(")


def test_the_fingerprint_follows_meaning_and_not_text(tmp_path, reach):
    before = fingerprint(reach)
    assert fingerprint(edited(tmp_path, REWARD, f"# a note\n    {REWARD}")) == before
    after = fingerprint(edited(tmp_path, "-20 *", "-21 *"))
    assert [part for part in before if before[part] != after[part]] == ["reward"]


def test_a_twins_model_file_counts_and_loading_writes_nothing(tmp_path, furuta):
    folder = new_env(tmp_path / "copy", "furuta").parent
    files = set(folder.rglob("*"))
    assert fingerprint(load_env(folder)) == fingerprint(furuta)
    (folder / "twin.xml").write_text((folder / "twin.xml").read_text().replace("2.35", "2.0"))
    assert fingerprint(load_env(folder))["twin"] != fingerprint(furuta)["twin"]
    assert set(folder.rglob("*")) == files


def test_an_env_saved_on_windows_reads_the_same(tmp_path, reach):
    (tmp_path / "env.py").write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert fingerprint(load_env(tmp_path)) == fingerprint(reach)


def test_a_plant_behind_a_lambda_is_watched(tmp_path):
    def twin_digest(body):
        (tmp_path / "engine.py").write_text(body)
        new = 'from . import engine\nenv = Env(**{"twin": Twin({}, lambda p: engine.Plant(p))},'
        source = SOURCE.replace("    twin=", "    # twin=").replace("env = Env(", new)
        (tmp_path / "env.py").write_text(source)
        return fingerprint(load_env(tmp_path))["twin"]

    assert twin_digest("MASS = 1") == twin_digest("MASS = 1") != twin_digest("MASS = 2")
