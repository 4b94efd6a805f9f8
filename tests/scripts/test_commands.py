import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium.vector.utils import batch_space
from PIL import Image

import rondel
from rondel.algos.policy.module import leaf_name
from tests.support import RONDEL, summary, wait_for
from tests.support import rondel as command

TINY = ["--no-ray", "--envs", "8", "--steps", "2000", "--seed", "0", "--out", "run"]


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_slow():
    modules = imported_by("-m", "rondel", "train", "--help")
    assert "rondel.algos.rollout.replay" in modules and not {"ray", "torch", "numba"} & modules


def test_the_help_opens_with_examples_and_the_commonest_flags(cli, capsys):
    with pytest.raises(SystemExit):
        cli("train", "--help")
    opening = capsys.readouterr().out.partition("more settings")[0]
    assert "rondel train dqn --env" in opening and "--stop-return" in opening
    assert "--beta1" not in opening


def test_the_server_needs_no_torch_and_a_policy_no_ray(cli):
    assert "torch" not in imported_by("-c", "import rondel.cluster.actors.server")
    cli("train", *TINY)
    modules = imported_by("-c", "import rondel; rondel.load_policy('run')([[0] * 6])")
    assert "rondel.algos.policy.policy" in modules and "ray" not in modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --lr fast", "lr: must be a valid number"),
        ("train --learning-rate 1", "does not take --learning-rate"),
        ("train a3c --n-step 3", "a3c has no setting 'n_step'"),
        ("train dqn --env Pendulum-v1", "needs discrete actions"),
        ("train --env CartPole-v9", "CartPole"),
        ("train --env-kwargs {colour:red}", "colour"),
        ("train --network probes:Missing", "cannot import probes:Missing"),
        ("train dqn --replay-size 1e12", "GiB"),
        ("train --config missing.yaml", "cannot read missing.yaml"),
        ("train nstep-q --preset classic", "is for a3c and dqn"),
        ("resume missing", "no run folder at missing"),
        ("eval missing", "no run folder at missing"),
        ("play", "give a run folder"),
        ("sweep --try lr=1,2", "give --steps or --seconds"),
        ("sweep --steps 9 --try lr=1,slow", "lr: must be a valid number"),
        ("submit --address http://127.0.0.1:9 -- train --lr 0", "lr: must be greater than 0"),
        ("bench --row nobody", "no row matches nobody"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(cli, arguments, message):
    assert message in cli(*arguments.split(), status=1)
    assert not list(Path().iterdir())


def test_train_says_what_to_run_next_and_eval_prints_json(cli):
    output = cli("train", "--env", "probes:Counter-v0", *TINY[:-1], "my run")
    assert "rondel eval 'my run'" in output and "tensorboard --logdir 'my run'" in output
    wanted = "status env_steps updates train_seconds wall_seconds steps_per_second"
    assert {*wanted.split(), "best_eval_return", "last_eval_return"} <= summary("my run").keys()
    assert json.loads(cli("eval", "my run", "--json", "--episodes", "7")) == {
        "mean_return": 3,
        "std_return": 0,
        "mean_length": 3,
        "episodes": 7,
        "cut_episodes": 0,
        "games": [{"return": 3, "length": 3, "cut": False, "info": {}}] * 7,
        "interval": [3, 3],
        "success_rate": None,
        "info": {},
    }


@pytest.mark.parametrize(
    ("algorithm", "view", "move"),
    [
        ("a3c", "box", "box"),
        ("a3c", "grid", "multi"),
        ("a3c", "nested", "discrete"),
        ("dqn", "image", "discrete"),
        ("dqn", "discrete", "discrete"),
        ("nstep-q", "multi", "discrete"),
        ("nstep-q", "scalar", "discrete"),
    ],
)
def test_onnxruntime_picks_the_same_actions(cli, algorithm, view, move):
    kwargs = f"{{view: {view}, move: {move}}}"
    cli("train", algorithm, "--env", "probes:Bandit-v0", "--env-kwargs", kwargs, *TINY,
        "--steps", "6000", "--rollout", "4", "--lr", "1e-3")  # fmt: skip
    cli("export", "run", "--onnx", "policy.onnx")
    policy = rondel.load_policy("run")
    observations = policy.spaces.observations
    space = batch_space(observations.space, 200)
    space.seed(0)
    batch = space.sample()
    inputs = {leaf_name("observation", leaf): leaf.pick(batch) for leaf in observations.leaves}
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], inputs)
    wanted = policy(batch)
    assert actions.dtype == wanted.dtype and len(np.unique(wanted)) > 1
    np.testing.assert_allclose(actions, wanted, rtol=1e-5)
    assert sys.prefix.encode() not in Path("policy.onnx").read_bytes()


def test_an_exported_atari_player_heeds_its_last_action(cli):
    cli("train", "a3c", "--env", "ALE/Pong-v5", "--no-ray", "--envs", "1", "--rollout", "4",
        "--steps", "8", "--eval-max-steps", "2", "--out", "run")  # fmt: skip
    cli("export", "run", "--onnx", "policy.onnx")
    seen = {"frames": np.zeros((6, 4, 64, 64), np.uint8), "last_action": np.arange(6)}
    inputs = {f"observation.{name}": part for name, part in seen.items()}
    (values,) = onnxruntime.InferenceSession("policy.onnx").run(["value"], inputs)
    np.testing.assert_allclose(values, rondel.load_policy("run").values(seen), atol=1e-5)
    assert values.std() > 1e-4


@pytest.mark.parametrize("env", ["CircularPong-v0", "CartPole-v1"])
def test_gif_needs_no_display(cli, env):
    cli("train", "--env", env, *TINY)
    cli("play", "run", "--gif", "game.gif", "--frames", "4")
    with Image.open("game.gif") as gif:
        assert gif.n_frames > 1


def test_play_says_when_an_env_cannot_draw(cli):
    cli("train", "--env", "probes:Counter-v0", *TINY)
    assert "cannot draw itself" in cli("play", "run", "--gif", "game.gif", status=1)


@pytest.mark.skipif(not all(map(shutil.which, ["Xvfb", "xdotool"])), reason="needs Xvfb, xdotool")
def test_the_window_follows_the_arrow_keys(cli):
    from PIL import ImageGrab

    def paddle():
        pixels = np.array(ImageGrab.grab(xdisplay=display))[:, :480].astype(int)
        found = np.argwhere(np.abs(pixels - (90, 200, 250)).sum(2) < 20)
        return found.mean(0).round().tolist() if len(found) else None

    cli("train", *TINY)
    screen = ["Xvfb", "-displayfd", "1", "-screen", "0", "740x480x24", "-nolisten", "tcp"]
    screen.append("-noreset")  # or it restarts after each picture, perhaps as the game connects
    with subprocess.Popen(screen, stdout=subprocess.PIPE, text=True) as server:
        try:
            display = f":{server.stdout.readline().strip()}"
            environ = os.environ | {"DISPLAY": display}
            game = subprocess.Popen([*RONDEL, "play", "run", "--human"], env=environ)
            wait_for(paddle)
            subprocess.run(["xdotool", "mousemove", "9", "9", "keydown", "Left"], env=environ)
            places = set()  # a still paddle moves only with a new game, every two seconds or more
            wait_for(lambda: places.add(str(paddle())) or len(places) > 20, seconds=30, pause=0)
            subprocess.run(["xdotool", "key", "Escape"], env=environ)
            assert game.wait(30) == 0
        finally:
            server.terminate()


def test_tensorboard_is_served_on_loopback_during_the_run():
    train = ["train", "--no-ray", "--env", "CartPole-v1", "--seconds", "200", "--tensorboard"]
    with subprocess.Popen([*RONDEL, *train], stdout=subprocess.PIPE, text=True) as run:
        try:
            address = next(line for line in run.stdout if "TensorBoard" in line).split()[1]
            assert address.startswith("http://127.0.0.1:")
            tags = f"{address}data/plugin/scalars/tags"
            wait_for(lambda: b"rollout/ep_rew_mean" in urllib.request.urlopen(tags).read())
        finally:
            run.terminate()
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(tags)


def test_sweep_ranks_settings_and_its_winner_trains(cli):
    env = ["--env", "probes:Bandit-v0", "--steps", "8000", "--rollout", "4"]
    output = command("sweep", *env, "--try", "lr=1e-9,0.01", "--seeds", "2", "--out", "sweep")
    ranking = json.loads(Path("sweep/ranking.json").read_text())
    assert [entry["choices"]["lr"] for entry in ranking] == [0.01, 1e-9]
    assert ranking[0]["returns"] == [1, 1] and "--config sweep/best.yaml" in output
    assert "Last result" not in output
    assert rondel.evaluate("sweep/trial-1-seed-1").mean_return == 1
    cli("train", "--config", "sweep/best.yaml", "--no-ray", "--seed", "0", "--out", "run")
    assert summary("run")["last_eval_return"] == 1


def test_sweep_ranks_by_a_metric_and_outlasts_a_trial_that_ends_before_any_evaluation():
    env = ["--env", "applied:Scored()", "--steps", "1e4", "--no-ray", "--seeds", "1"]
    tried = ["--try", "envs=3000,2", "--rank-by", "is_success", "--lowest"]
    output = command("sweep", *env, "--rollout", "4", *tried, "--out", "sweep")
    assert output.count("finished") == 2 and "mean is_success" in output
    first, second = json.loads(Path("sweep/ranking.json").read_text())
    assert first["choices"] == {"envs": 3000} and first["mean"] < second["mean"] == 1


def test_the_game_trains_where_no_cache_can_be_written():
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert "Finished" in command("train", *TINY, "--no-fast-path", env=nowhere)


def test_bench_writes_figures_a_plot_and_curves():
    options = ["--row", "pong-sb3-a2c", "--seeds", "1", "--seconds", "1", "--out", "bench"]
    assert "| pong-sb3-a2c |" in command("bench", *options)
    (run,) = json.loads(Path("bench/results.json").read_text())["rows"]["pong-sb3-a2c"]
    assert run["env_steps"] == pytest.approx(run["updates"] * 128 * 16, rel=0.5)
    assert run["peak_memory"] and run["curve"] and Path("bench/peers.png").exists()
    assert list(Path("bench/pong-sb3-a2c/seed-100").glob("*tfevents*"))
