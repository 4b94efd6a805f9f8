import re
import shlex
import subprocess
from pathlib import Path

import pytest
import ray
from ray.autoscaler._private.command_runner import _with_interactive
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.dashboard.modules.job.cli import stop

from rondel.cluster.config import yaml_files
from rondel.cluster.jobs.submit import TIME_TO_SAVE
from rondel.scripts.main import parse
from tests.support import ROOT

LAUNCHER = yaml_files.read(ROOT / "cluster" / "deploy" / "launcher.yaml")
RAYJOB = yaml_files.read(ROOT / "cluster" / "deploy" / "rayjob.yaml")["spec"]
CLUSTER = RAYJOB["rayClusterSpec"]
[PINNED_RAY] = re.findall(r"^ray\b.*==(.*)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)


@pytest.mark.skipif(ray.__version__ != PINNED_RAY, reason="the template is for the pinned Ray")
def test_the_launcher_config_fits_rays_schema():
    """As `ray up` checks it: after filling in the provider's defaults."""
    validate_config(prepare_config(LAUNCHER))


def test_the_launchers_own_commands_find_ray(tmp_path):
    """`ray down` runs a bare `ray stop`, in a shell like this one."""

    def over_ssh(command):
        shell = " ".join(_with_interactive(command))
        options = {"env": {"HOME": str(tmp_path)}, "text": True, "start_new_session": True}
        return subprocess.check_output(shell, shell=True, stdin=subprocess.DEVNULL, **options)

    program = tmp_path / "rondel-venv" / "bin" / "ray"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    Path(".bashrc").write_text("# no newline at the end")
    make_venv, install, *others = LAUNCHER["setup_commands"]
    assert "~/rondel-venv" in make_venv and "~/rondel-venv" in install
    for command in others * 2:
        over_ssh(command)
    assert over_ssh("command -v ray").splitlines()[-1] == str(program)
    assert Path(".bashrc").read_text().count("rondel-venv") == 1


def test_a_second_ray_up_stops_the_first_ones_ray():
    for node in ("head", "worker"):
        commands = LAUNCHER[f"{node}_start_ray_commands"]
        assert [command.split()[:2] for command in commands] == [["ray", "stop"], ["ray", "start"]]


def test_the_rayjob_runs_a_valid_command_and_keeps_its_run_off_the_cluster():
    assert parse(shlex.split(RAYJOB["entrypoint"])[1:]).out.startswith("s3://")


def test_the_rayjob_grows_to_fit_its_workers():
    words, [group] = shlex.split(RAYJOB["entrypoint"]), CLUSTER["workerGroupSpecs"]
    cpus = int(group["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    pods = int(words[words.index("--workers") + 1]) / cpus
    assert CLUSTER["enableInTreeAutoscaling"] and group["replicas"] < pods <= group["maxReplicas"]


def test_the_rayjobs_head_stops_the_job_and_waits_for_it_to_save():
    head = CLUSTER["headGroupSpec"]["template"]["spec"]
    hook = head["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    options = stop.make_context("stop", hook[3:]).params
    assert hook[:3] == ["ray", "job", "stop"]
    assert options["job_id"] == RAYJOB["jobId"] and not options["no_wait"]
    assert yaml_files.parse(RAYJOB["runtimeEnvYAML"], "rayjob.yaml") == {"env_vars": TIME_TO_SAVE}
    assert head["terminationGracePeriodSeconds"] > int(TIME_TO_SAVE["RAY_JOB_STOP_WAIT_TIME_S"])


def test_the_rayjobs_image_has_the_pinned_ray_and_a_supported_python():
    assert CLUSTER["rayVersion"] == PINNED_RAY
    assert f"FROM rayproject/ray:{PINNED_RAY}-py311" in (ROOT / "docs/launchers.md").read_text()
