import os

import pytest
from helpers import LAG, REACH
from hypothesis import HealthCheck, settings

import sim2real

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Tests compile into a folder of their own, unless SIM2REAL_CACHE names one to reuse."""
    with pytest.MonkeyPatch.context() as patch:
        folder = os.environ.get("SIM2REAL_CACHE") or str(tmp_path_factory.mktemp("cache"))
        patch.setenv("SIM2REAL_CACHE", folder)
        yield


@pytest.fixture(scope="session")
def furuta():
    return sim2real.load_env("furuta")


@pytest.fixture(scope="session")
def reach():
    return sim2real.load_env(REACH)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """An undisturbed run of the reach study. Copy it before changing it."""
    return sim2real.Study.load(REACH).run(tmp_path_factory.mktemp("runs") / "first", progress=False)


@pytest.fixture(scope="session")
def chirps(tmp_path_factory):
    """A run of `record` with three chirps on the lagging cart."""
    return sim2real.Study.load(LAG).record("chirp", 3, tmp_path_factory.mktemp("chirps"))


@pytest.fixture(scope="session")
def identified(tmp_path_factory, chirps):
    """Two of those chirps identified, and the third as validation."""
    logs = sorted(chirps.folder.glob("*.csv"))
    folder = tmp_path_factory.mktemp("identified")
    return sim2real.Study.load(LAG).identify(logs[:2], logs[2], folder, calibrate=True)
