import pytest

from rondel import RondelError
from rondel.cluster import run
from rondel.cluster.config import yaml_files
from rondel.cluster.config.resolve import DATA, Config, resolve
from rondel.scripts.main import main

CLEAN = "# réglages\nlr: 1e-3\nsteps: 1e6\nenv_kwargs: {note: café, rate: 1e-2}\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "settings.yaml"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("1e6", "1_000_000").replace("1e-3", "'0.001'").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(file, content):
    file.write_bytes(content)
    config = resolve({}, file)
    assert (config.learner.lr, config.run.steps) == (0.001, 10**6)
    assert config.run.env_kwargs == {"note": "café", "rate": 0.01}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lr: fast", "settings.yaml: lr: must be a valid number.*'fast'"),
        (b"lr: 0,001", "lr: must be a valid number"),
        (b"lr: .nan", "lr: must be"),
        (b"steps: 1.5", "steps: must be a valid integer"),
        (b"workers: 0", "workers: must be greater than or equal to 1"),
        (b"workers: true", "workers: True is not a valid value"),
        (b"gama: 0.9", "no setting 'gama'; did you mean gamma"),
        (b"n_step: 3", "a3c has no setting 'n_step'"),
        (b"algorithm: sac", "no algorithm 'sac'"),
        (b"lr: 1\nlr: 2", 'line 2.*duplicate key "lr"'),
        (b"", "must hold lines of the form"),
        (b"- lr", "must hold lines of the form"),
        (b"lr: !!python/name:os.system", "not valid YAML"),
        ("env: café".encode("latin-1"), "UTF-8"),
        (b"env: CartPol-v1", "CartPol.*Did you mean: `CartPole`"),
        (b"env: nowhere:Env-v0", "No module named 'nowhere'"),
        (b"sync: true\nworkers: 3\naggregate: 2", "aggregate cannot be 2"),
        pytest.param(b"#" * 10**6, "over 256 KiB", id="huge"),
    ],
)
def test_a_mistake_is_named(file, content, message):
    file.write_bytes(content)
    with pytest.raises(RondelError, match=message):
        resolve({}, file)


def test_later_layers_win(file):
    file.write_text("lr: 0.5\ngamma: 0.5")
    config = resolve({"lr": 0.25}, file, "classic")
    assert (config.learner.lr, config.algorithm.gamma, config.run.workers) == (0.25, 0.5, 8)
    assert resolve({}).algorithm.total_envs == 1024
    assert resolve({"tuned": False}).algorithm == type(config.algorithm)()


@pytest.mark.parametrize(
    ("env", "wanted"),
    [("rondel:CircularPongClassic-v0", "a3c"), ("CartPole-v1", "ppo"), ("probes:Bandit()", "ppo")],
)
def test_the_game_gets_a3c_and_other_envs_ppo(env, wanted):
    assert resolve({"env": env}).name == wanted and resolve({}).name == "a3c"


def test_defaults_follow_the_spaces_but_never_replace_a_given_setting():
    def prepared(view, **settings):
        return resolve(
            {"env": "probes:Bandit-v0", "env_kwargs": {"view": view}} | settings
        ).prepare()[0]

    assert prepared("box").algorithm.value_hidden and not prepared("image").algorithm.value_hidden
    assert prepared("image", value_hidden=[8], lr=2e-3).values().items() >= {"lr": 2e-3}.items()
    assert prepared("image", value_hidden=[8]).algorithm.value_hidden == (8,)


def test_lock_step_stores_no_aggregate_that_a_later_number_of_workers_could_clash_with():
    assert resolve({"sync": True, "aggregate": 3}).prepare()[0].values()["aggregate"] is None


def test_any_limit_replaces_the_default_ones():
    def limits(**settings):
        run = resolve(settings).run
        return run.steps, run.seconds, run.stop_return

    assert limits() == (None, 600, 5900)
    assert limits(env="Pendulum-v1") == (None, 600, None)
    assert limits(steps="1e3") == (1000, None, None)


def test_a_resolved_config_reads_back_as_itself(file):
    config, _ = resolve(
        {"algorithm": "dqn", "env": "probes:Bandit-v0", "env_kwargs": {"note": [(1, 2)]}}
    ).prepare()
    file.write_text(yaml_files.dump(config.values()))
    assert resolve({}, file) == config


@pytest.mark.parametrize("path", sorted(DATA.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_shipped_settings_are_valid(path):
    for name, values in yaml_files.read(path).items():
        assert Config.of(values | {"algorithm": name}).name == name


LOOKALIKES = [
    "no",
    "No",
    "NO",
    "off",
    "yes",
    "on",
    "n",
    "None",
    "none",
    "nil",
    "inf",
    "-inf",
    "(1)",
]


@pytest.mark.parametrize("word", LOOKALIKES)
def test_an_ambiguous_env_argument_is_named(file, word, capsys):
    file.write_text(f"env_kwargs:\n  deep:\n    - {word}")
    for command in (
        ["train", "--config", str(file)],
        ["train", "--env-kwargs", f"{{deep: {word}}}"],
        ["sweep", "--steps", "9", "--try", f"env_kwargs={{deep: {word}}}"],
    ):
        assert main(command) == 1
        assert f"env_kwargs.deep: {word} is ambiguous; write" in capsys.readouterr().err


def test_a_quoted_word_stays_a_string_and_typed_settings_need_no_quotes(file):
    kwargs = ", ".join(f"{word}: '{word}'" for word in LOOKALIKES)
    file.write_text(f"sync: no\nseed: None\nnormalize_observations: none\nenv_kwargs: {{{kwargs}}}")
    for _ in range(2):
        config = resolve({}, file)
        assert config.run.env_kwargs == {word: word for word in LOOKALIKES}
        assert (config.learner.sync, config.run.seed) == (False, None)
        assert config.learner.normalize_observations == "none"
        file.write_text(yaml_files.dump(config.values()))


@pytest.mark.parametrize(
    ("device", "gpus", "workers"), [("cpu", 1, 16), ("cuda", 1, 4), ("cuda", 8, 16)]
)
def test_sixteen_cores_give_a_gpu_four_workers(monkeypatch, device, gpus, workers):
    monkeypatch.setattr(run, "allowed_cores", lambda: 16)
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    assert run._local_workers(resolve({"device": device}).run) == workers


def test_cores_without_a_worker_go_to_the_emulator(monkeypatch):
    monkeypatch.setattr(run, "allowed_cores", lambda: 16)
    monkeypatch.setattr(run, "starts_own_ray", lambda _: True)
    _, task = run._check(resolve({"env": "ALE/Pong-v5", "workers": 4}), run.RunOptions())
    assert task.environment.threads == 4


@pytest.mark.parametrize(
    ("algorithm", "limit", "given", "gamma"),
    [
        ("ppo", 50, {}, 0.97),
        ("a3c", 10, {}, 0.95),
        ("ppo", 500, {}, 0.995),
        ("ppo", -1, {}, 0.995),
        ("ppo", 50, {"gamma": 0.999}, 0.999),
        ("dqn", 50, {}, 0.99),
    ],
)
def test_a_short_time_limit_lowers_the_default_discount(algorithm, limit, given, gamma):
    env = {"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": limit}}
    assert resolve(env | given | {"algorithm": algorithm}).prepare()[0].algorithm.gamma == gamma
