"""Checks a run's audit.jsonl, knowing nothing of how the server keeps its promises."""

import json
from itertools import takewhile

MOST_LOST_SECONDS = 10


def read(path, since=0):
    """The whole lines written after the time `since`."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    entries = takewhile(lambda entry: entry["time"] > since, map(json.loads, reversed(lines)))
    return list(entries)[::-1]


def verify(entries):
    """Returns the seconds of work that each restart of the server lost."""
    timeline, losses = entries[:1], []
    for entry in entries[1:]:
        last = timeline[-1]
        if entry["started"]:
            digests = [earlier["digest"] for earlier in reversed(timeline)]
            assert entry["digest"] in digests, "the server restarted from a state it never had"
            del timeline[len(timeline) - digests.index(entry["digest"]) :]
            losses.append(last["time"] - timeline[-1]["time"])
            assert losses[-1] <= MOST_LOST_SECONDS, f"the server lost {losses[-1]:.1f} s"
        else:
            assert entry["updates"] == last["updates"] + bool(entry["gradients"])
            assert entry["applied"] == last["applied"] + len(entry["gradients"])
            assert entry["env_steps"] >= last["env_steps"]
        timeline.append(entry)
    gradients = [gradient for entry in entries for gradient in entry["gradients"]]
    names, contents = {tuple(g[:3]) for g in gradients}, {g[3] for g in gradients}
    assert len(names) == len(contents) == len(gradients), "a gradient was applied twice"
    return losses
