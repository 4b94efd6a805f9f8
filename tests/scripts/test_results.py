"""From a run to a result: other data, users' metrics, tables, callbacks and comparisons."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx

import rondel
from rondel.algos.policy.evaluation import Game, Score
from rondel.cluster.metrics import curves
from rondel.cluster.metrics.comparison import mean_and_interval
from rondel.cluster.storage import locations
from rondel.cluster.storage.checkpoint import Checkpoint
from tests.support import HERE, curve, summary

SIDES = np.float32([[0], [1]])


def train(out="run", algorithm="a3c", **settings):
    small = {"env": "applied:Scored()", "envs": 8, "rollout": 4, "steps": 2000, "seed": 0}
    return rondel.train(algorithm, out=out, ray=False, **small | settings).summary


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines(keepends=True)))


def test_the_best_policy_is_chosen_on_the_other_data(cli):
    assert train(eval_env_kwargs={"split": "test"})["last_eval_return"] == 0
    assert curve("run", "rollout/ep_rew_mean")[-1][1] > 0.8
    assert rondel.evaluate("run", last=True).mean_return == 0
    assert rondel.evaluate("run", last=True, env_kwargs={"split": "train"}).mean_return == 1
    assert "Mean return 1 " in cli("eval", "run", "--last", "--env", "probes:Bandit-v0")
    assert "Mean return 1 " in cli(
        "eval", "run", "--last", "--env-kwargs", "{split: train, high: 5}"
    )
    refusal = cli("play", "run", "--env", "CartPole-v1", "--gif", "game.gif", status=1)
    assert "Discrete(3, start=4)" in refusal and "Discrete(2)" in refusal


def test_the_interval_of_a_mean_is_students():
    """Five games of 1 to 5: the standard error is √0.5, and t is 2.776."""
    score = Score.of([Game(total, 1) for total in range(1, 6)])
    assert score.interval == approx((3 - 1.963, 3 + 1.963), abs=0.01)
    assert Score.of([Game(1, 1)]).interval is None


def test_evaluations_fall_on_each_multiple_and_the_tables_stay_right_across_a_resume():
    train(eval_every=500, steps=1100, eval_episodes=3)
    rondel.resume("run", steps=2100)
    points = curve("run", "eval/mean_reward")
    assert [step for step, _ in points] == [500, 1000, 1120, 1500, 2000, 2112]
    scored = [row for row in rows("run/progress.csv") if row["eval/mean_reward"]]
    assert [(int(r["env_steps"]), approx(float(r["eval/mean_reward"]))) for r in scored] == points
    games = rows("run/evaluations.csv")
    assert [int(row["evaluation"]) for row in games] == np.repeat(range(1, 7), 3).tolist()
    means = np.reshape([float(row["return"]) for row in games], (6, 3)).mean(1)
    assert means == approx([score for _, score in points])


def test_a_short_run_has_a_curve_at_round_numbers_by_default():
    train(steps=5000)
    assert {1000, 1500, 2000, 3000, 4000} <= {step for step, _ in curve("run", "eval/mean_reward")}


def test_the_tables_stay_bounded_and_span_the_run(monkeypatch):
    monkeypatch.setattr(curves, "MOST_POINTS", 20)
    monkeypatch.setattr(curves, "MOST_GAMES", 50)
    kept = curves.Curves(Checkpoint({}, []), Path())
    for steps in range(10, 5001, 10):
        kept.add_report(steps, steps, {"time/fps": 1})
        kept.add_evaluation(steps, steps, {curves.RETURN: 1}, [Game(1, 1)] * 5)
    for table, most in ((kept.progress, 40), (kept.games, 50)):
        steps = table["env_steps"]
        assert most / 3 < len(table) <= most and (steps[0], steps[-1]) == (10, 5000)
        assert np.diff(steps).max() < 2000
    assert len(kept.games) % 5 == 0


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [("applied:Scored()", {})]
    + [("applied:VectorScored-v0", {"mode": m}) for m in ("NextStep", "SameStep", "Disabled")],
)
def test_users_metrics_reach_tensorboard_the_tables_and_eval(cli, env, kwargs):
    assert train(env=env, env_kwargs=kwargs, info_keys=["cost"])["last_eval_info"]["cost"] == 3
    assert {value for tag in ("info/cost", "eval/info/cost") for _, value in curve("run", tag)} == {
        3
    }
    assert (
        0.5
        < curve("run", "rollout/success_rate")[-1][1]
        < curve("run", "eval/success_rate")[-1][1] + 0.01
    )
    assert rows("run/evaluations.csv")[-1]["info/cost"] == "3"
    assert "3" in {row["info/cost"] for row in rows("run/progress.csv")}
    printed = json.loads(cli("eval", "run", "--json", "--last"))
    assert printed["info"] == printed["games"][0]["info"] == {"cost": 3, "is_success": 1}


def test_a_missing_or_non_numeric_key_is_named(cli):
    train = ["train", "--env", "applied:Scored()", "--no-ray", "--steps", "10", "--info-keys"]
    assert "ended with a finite number in info['price']" in cli(*train, "price", "cost")
    refusal = cli(*train, "cost", "--env-kwargs", "{cost: high}", status=1)
    assert "info['cost'] must be one number, not a str" in refusal


def test_a_key_stays_text_in_the_files_the_table_and_the_plot(cli):
    key = '=1+2,"é"\n$x^{$|'
    train(env_kwargs={"key": key}, info_keys=[key], steps=100)
    assert rows("run/evaluations.csv")[0][f"info/{key}"] == "3"
    assert '"é"\\n$x^{$\\|' in cli("compare", "run", "--metric", key, "--plot", "one.svg")


def test_a_callback_gets_reports_and_the_policy_and_ends_the_run():
    reports = []

    def until_right(report):
        reports.append(report)
        return report.policy(SIDES).tolist() == [4, 6]

    result = train(steps=10**9, callback=until_right)
    assert (result["status"], result["env_steps"]) == ("stopped", reports[-1].env_steps)
    assert reports[-1].scalars["eval/mean_reward"] == result["last_eval_return"] == 1


def test_a_callback_that_raises_leaves_the_run_saved():
    with pytest.raises(ZeroDivisionError):
        train(steps=10**9, callback=lambda report: 1 / 0)
    steps = summary("run")["env_steps"]
    assert locations.load("run").state["env_steps"] == steps > 0
    assert rondel.resume("run", steps=steps + 1).summary["status"] == "finished"


def test_a_new_run_starts_from_anothers_policy_with_its_own_counters():
    train("first", hidden=[16])
    train("second", "ppo", init_from=Path("first"), env_kwargs={"high": 9}, steps=1, seed=5)
    first, second = locations.load("first"), locations.load("second")
    assert (second.config["hidden"], second.config["seed"], second.state["updates"]) == ([16], 5, 0)
    np.testing.assert_array_equal(second.state["weights"], first.best["weights"])
    assert second.state["scaling_center"] == approx(first.best["scaling_center"], abs=0.05)
    assert summary("second")["last_eval_return"] == 1 and second.state["env_steps"] == 32
    for settings, message in (
        ({"env": "CartPole-v1"}, r"learned: .*start=4.*\n +given: .*Discrete\(2\)"),
        ({"hidden": [8]}, r"needs the hidden of first, \[16\], not \[8\]"),
        ({"algorithm": "dqn"}, "was trained with a3c"),
    ):
        with pytest.raises(rondel.RondelError, match=message):
            train("third", init_from="first", **settings)
    assert not Path("third").exists()


def test_a_loaded_policy_takes_one_or_many_samples_and_converts_to_torch():
    train(steps=64)
    policy = rondel.load_policy("run")
    assert [policy(side) for side in SIDES] == policy(SIDES).tolist()
    probabilities = policy.probabilities(SIDES[0])
    drawn = policy(np.zeros((20_000, 1)), sample=True)
    assert np.bincount(drawn - 4) / 20_000 == approx(probabilities, abs=0.02)
    outputs = policy.to_torch()(torch.tensor(SIDES))
    assert outputs["value"].tolist() == approx(policy.values(SIDES), abs=1e-5)
    assert outputs["probabilities"][0].tolist() == approx(probabilities, abs=1e-5)


def test_the_bootstrap_interval_of_three_values():
    """One resample in 27 has only the lowest, which is more than 2.5%."""
    assert mean_and_interval(np.array([0.0, 3, 9])) == approx((4, 0, 9))


def test_compare_groups_by_what_differs_and_plots(cli):
    for seed in range(2):
        for lr in (1e-9, 0.004):
            train(f"runs/{lr}-{seed}", lr=lr, seed=seed, env_kwargs={"key": "a" * 30 + str(lr)})
    header, _, best, worst, *_ = cli(
        "compare", "runs", "runs/0.004-1", "--plot", "a.png"
    ).splitlines()
    assert header.split()[1:6:2] == ["env_kwargs.key", "lr", "runs"] and "aaaa" not in best
    assert (
        best.split()[3:11] == ["0.004", "|", "2", "|", "1", "(1", "to", "1)"] and "1e-09" in worst
    )
    assert "1e-09" in cli("compare", "runs", "--lowest").splitlines()[2]
    assert Image.open("a.png").width == 1500
    assert "there is no run in nowhere" in cli("compare", "nowhere", status=1)
    assert "must end in .png" in cli("compare", "runs", "--plot", "a.doc", status=1)


def test_a_run_of_an_earlier_release_is_compared_and_resumed_with_its_curves(cli):
    shutil.copytree(HERE / "cluster/storage/format-2/a3c", "old")
    before = [step for step, _ in curve("old", "eval/mean_reward")]
    assert "| a3c" in cli("compare", "old")
    Path("old/progress.csv").write_text("my own")
    rondel.resume("old", steps=summary("old")["env_steps"] + 1, trust=True)
    assert Path("old/progress.earlier.csv").read_text() == "my own"
    assert set(before) < {int(row["env_steps"]) for row in rows("old/progress.csv")}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"logger": None}, "callback="), ({"env": "probes:Bandit(view=1)"}, "--env-kwargs")],
)
def test_a_habit_from_elsewhere_is_pointed_to_the_real_feature(settings, advice):
    with pytest.raises(rondel.RondelError, match=advice):
        train(**settings)
