"""Whether the last weights of a long run are as good as its best."""

from ... import evaluate
from ..display import number
from .contestant import contest
from .sitting import Run, Sitting, tally

ROWS = {"a3c": 8000, "dqn": 5900}  # the least return asked of the last weights
MOST_DROP = 0.15


def measure(sitting: Sitting, name: str) -> list[Run]:
    runs = []
    for seed in sitting.seeds(5):
        folder = sitting.place(name, seed)
        run = contest("ours", folder, algorithm=name, seed=seed, seconds=sitting.seconds(300))
        best, last = (evaluate(folder, 200, seed, last).mean_return for last in (False, True))
        runs.append(run | {"best": best, "last": last})
    return runs


def line(name: str, runs: list[Run]) -> dict[str, str]:
    kept = (run["last"] >= max(ROWS[name], (1 - MOST_DROP) * run["best"]) for run in runs)
    return {
        "row": name,
        "stayed": tally(kept),
        **{key: "; ".join(number(run[key]) for run in runs) for key in ("last", "best")},
    }
