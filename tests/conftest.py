import os

import pytest

from tests.support import HERE


def pytest_configure():
    # Subprocesses import `probes` as users' own modules are imported; boto and Arrow stay local.
    paths = [str(HERE / "modules"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


@pytest.fixture(scope="session", autouse=True)
def own_record_of_trusted_code(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def quiet_environ(tmp_path):
    """For a Ray that Rondel does not start itself: on loopback, and contacting nothing."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    return os.environ | {
        "HOME": str(tmp_path),
        "RAY_worker_niceness": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
