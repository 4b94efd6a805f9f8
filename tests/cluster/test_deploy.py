import json
import shlex
from importlib.resources import files

import jsonschema

from rondel.cluster import yaml_files
from rondel.scripts.main import parse
from tests.support import ROOT

DEPLOY = ROOT / "cluster" / "deploy"


def test_the_launcher_config_fits_rays_schema():
    schema = json.loads(files("ray.autoscaler").joinpath("ray-schema.json").read_text())
    jsonschema.validate(yaml_files.read(DEPLOY / "launcher.yaml"), schema)


def test_the_rayjob_runs_a_valid_command_and_keeps_its_run_off_the_cluster():
    entrypoint = yaml_files.read(DEPLOY / "rayjob.yaml")["spec"]["entrypoint"]
    assert parse(shlex.split(entrypoint)[1:]).out.startswith("s3://")
