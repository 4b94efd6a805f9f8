"""Masks, memory, mixed spaces and wrappers, through every command."""

import shlex

import applied
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.wrappers import TimeLimit

import rondel
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.metrics.recorder import Progress
from rondel.scripts.ui.display import outlook
from tests.support import summary

SMALL = ["--no-ray", "--envs", "8", "--rollout", "4", "--seed", "0", "--out", "run"]


def exported(cli):
    cli("export", "run", "--onnx", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def test_a_policy_with_memory_and_a_mask_resumes_plays_and_is_exported(cli):
    cli(
        "train",
        "a3c",
        "--env",
        "applied:MaskedRecall()",
        "--memory",
        "gru",
        "--steps",
        "500",
        *SMALL,
    )
    cli("resume", "run", "--steps", "5000")
    assert "Mean return 1 " in cli("eval", "run", "--last")
    cli("play", "run", "--gif", "game.gif")
    policy, run, mask = rondel.load_policy("run"), exported(cli), np.array([[1, 1, 0]] * 3, bool)
    state, theirs = None, {"next_state": np.zeros((3, 128), np.float32)}
    for seen in ([0, 1, 0], [2, 2, 2], [2, 2, 2]):
        ours = policy.estimates(seen, state, mask)
        ours["action"], state = policy.act(seen, state, mask)
        theirs = run({"observation": seen, "action_mask": mask, "state": theirs["next_state"]})
        assert list(theirs) == ["action", "value", "probabilities", "next_state"]
        for name, wanted in (ours | {"next_state": state}).items():
            np.testing.assert_allclose(theirs[name], wanted, atol=1e-4)
    assert theirs["action"].tolist() == [0, 1, 0] and not theirs["probabilities"][:, 2].any()
    with pytest.raises(rondel.RondelError, match="pass the env's as `mask`"):
        policy.act(0)
    with pytest.raises(rondel.RondelError, match="allows no action"):
        policy.act(0, mask=[0, 0, 0])


def test_a_q_learner_with_several_entries_and_a_mask_is_exported(cli):
    env = ["--env", "applied:Switchboard()", "--env-kwargs", "{kind: multi, masked: true}"]
    cli("train", "dqn", *env, "--steps", "3000", *SMALL)
    bits, mask = np.int8([[0, 1], [1, 0]]), np.array([[0, 0, 1, 1, 0], [1, 0, 0, 0, 1]], bool)
    outputs = exported(cli)({"observation": bits, "action_mask": mask})
    assert (
        outputs["action"].tolist()
        == rondel.load_policy("run")(bits, mask).tolist()
        == [[7, 0], [5, 1]]
    )
    assert np.isfinite(outputs["q_values"]).sum() == 2 and np.isfinite(outputs["value"]).all()


def test_mixed_actions_have_an_output_each(cli):
    cli(
        "train",
        "--env",
        "applied:Switchboard()",
        "--env-kwargs",
        "{kind: mixed}",
        "--steps",
        "999",
        *SMALL,
    )
    bits = np.int8([[0, 1], [1, 0], [1, 1]])
    outputs, ours = exported(cli)({"observation": bits}), rondel.load_policy("run")(bits)
    assert list(outputs) == ["action.dial", "action.more.0", "value", "probabilities", "std"]
    np.testing.assert_allclose(outputs["action.dial"], ours["dial"], rtol=1e-5)
    assert outputs["action.more.0"].tolist() == ours["more"][0].tolist()


def test_a_mask_in_the_observation_reaches_the_torch_module():
    settings = {"env_kwargs": {"place": "entry"}, "steps": 100, "ray": False}
    policy = rondel.load_policy(rondel.train("a3c", env=applied.Menu, **settings).location)
    assert policy({"action_mask": [0, 0, 1, 0], "time": [0]}) == 3
    assert policy.to_torch()(torch.eye(4), torch.zeros(4, 1))["action"].tolist() == [1, 2, 3, 4]


def test_the_refusal_of_a_text_gives_the_flag_that_removes_it(cli):
    train = ["train", "a3c", "--env", "applied:Briefed()", "--steps", "2000", *SMALL]
    refusal = cli(*train, status=1)
    assert "Text of observation['mission']" in refusal
    flag = shlex.split(refusal.splitlines()[-1])
    cli(*train, *flag, "gymnasium.wrappers:FlattenObservation")
    cli("resume", "run", "--steps", "3000")
    assert "Mean return 1 " in cli("eval", "run")


@pytest.mark.parametrize(
    "wrapper",
    [
        (TimeLimit, {"max_episode_steps": 2}),
        {"gymnasium.wrappers:TimeLimit": {"max_episode_steps": 2}},
    ],
)
def test_python_gives_a_wrapper_its_arguments_even_on_an_env_with_a_vector_form(wrapper):
    run = rondel.train("a3c", env="CartPole-v1", wrappers=[wrapper], steps=10, ray=False)
    assert rondel.evaluate(run.location).mean_length == 2


def test_the_display_says_how_long_the_replay_takes_to_fill(cli):
    cli("train", "dqn", "--env", "probes:Bandit-v0", "--steps", "100", *SMALL)
    assert not summary("run")["updates"]
    assert "filling the replay buffer; learning starts in about" in cli(
        "resume", "run", "--steps", "200"
    )


@pytest.mark.parametrize(
    ("limits", "wanted"),
    [
        ({"steps": 4000}, (0.25, "25% done, 5 min left")),
        ({"steps": 4000, "seconds": 40, "stop_return": 1}, (0.5, "50% done, at most 20 s left")),
        ({"stop_return": 1}, (None, "")),
    ],
)
def test_the_time_left_is_that_of_the_nearest_limit(limits, wanted):
    progress = Progress(1000, seconds=20, scalars={"time/fps": 10})
    assert outlook(progress, RunSettings(**limits)) == wanted
