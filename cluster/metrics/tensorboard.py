"""TensorBoard event files, written without torch."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams import plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from rondel.cluster.config.redaction import without_text
from rondel.cluster.storage.folder import EVENTS
from rondel.cluster.storage.tables import SECONDS, STEPS

# Mirrors and object stores copy a changed file whole, so a new file is begun at this size.
FILE_BYTES = 1 << 20
CHARTS = {
    "return": ["rollout/ep_rew_mean", "eval/mean_reward"],
    "losses": ["train/.*loss"],
    "steps per second": ["time/fps"],
    "steps per second, by worker": ["workers/.*"],
    "workers and restarts": ["cluster/workers", "cluster/restarts"],
    "where the workers' time goes": ["cluster/.*_share"],
    "workers, and how many would help": ["cluster/workers", "cluster/useful_workers"],
    "staleness": ["cluster/staleness"],
    "dropped gradients": ["cluster/dropped_gradients"],
    "server busy": ["cluster/server_busy"],
}


class EventLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._summary(step, *(Summary.Value(tag=k, simple_value=v) for k, v in values.items()))

    def histogram(self, step: int, tag: str, counts: Mapping[int, int]) -> None:
        """`counts` says how often each whole number came up."""
        numbers = range(min(counts) - 1, max(counts) + 1)
        histogram = HistogramProto(
            min=min(counts) - 0.5,
            max=max(counts) + 0.5,
            num=sum(counts.values()),
            sum=sum(n * count for n, count in counts.items()),
            sum_squares=sum(n * n * count for n, count in counts.items()),
            bucket_limit=[n + 0.5 for n in numbers],
            bucket=[counts.get(n, 0) for n in numbers],
        )
        self._summary(step, Summary.Value(tag=tag, histo=histogram))

    def gif(self, step: int, tag: str, content: bytes) -> None:
        width, height = (int.from_bytes(content[at : at + 2], "little") for at in (6, 8))
        image = Summary.Image(
            height=height, width=width, colorspace=3, encoded_image_string=content
        )
        self._summary(step, Summary.Value(tag=tag, image=image))

    def describe(self, settings: Mapping[str, Any]) -> None:
        """Fill TensorBoard's HParams and Custom Scalars tabs."""
        shown = {
            key: without_text(value) if isinstance(value, dict) else value
            for key, value in settings.items()
        }
        shown["wrappers"] = [
            w if isinstance(w, str) else without_text(w) for w in settings["wrappers"]
        ]
        self._summary(0, _hparams(shown), _layout())

    def rewind(self, step: int) -> None:
        """Tell readers to forget all that was logged after `step`."""
        self._write(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def close(self) -> None:
        self._file.close()

    def _summary(self, step: int, *values: Summary.Value) -> None:
        if self._file.tell() > FILE_BYTES:
            self.close()
            self._open()
        self._write(Event(step=step, summary=Summary(value=values)))

    def _open(self) -> None:
        # Readers take files in order of name, so that must not depend on any machine's clock.
        names = self._folder.glob(EVENTS.format("[0-9]" * 6))
        number = max((int(path.name.split(".")[3]) for path in names), default=0) + 1
        path = self._folder / EVENTS.format(f"{number:06}")
        self._file = path.open("xb", buffering=0)
        self._write(Event(file_version="brain.Event:2"))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        RecordWriter(self._file).write(event.SerializeToString())


def read_scalars(folder: Path) -> list[dict[str, float]]:
    """Rows for a run's table of progress, as TensorBoard would show its event files."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    rows: dict[tuple[int, bool], dict[str, float]] = {}
    for tag in events.Tags()["scalars"]:
        for event in () if tag.startswith("final/") else events.Scalars(tag):
            start = {STEPS: event.step, SECONDS: event.wall_time - events.FirstEventTimestamp()}
            rows.setdefault((event.step, tag.startswith("eval/")), start)[tag] = event.value
    return list(rows.values())


def _hparams(settings: Mapping[str, Any]) -> Summary.Value:
    """The run's row in the HParams tab. TensorBoard derives the columns from all the rows."""
    session = plugin_data_pb2.SessionStartInfo()
    for name, value in settings.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            session.hparams[name].number_value = value
        elif value is not None:
            session.hparams[name].string_value = str(value)
    data = plugin_data_pb2.HParamsPluginData(session_start_info=session)
    return Summary.Value(
        tag=hparams_metadata.SESSION_START_INFO_TAG,
        metadata=hparams_metadata.create_summary_metadata(data),
        tensor=hparams_metadata.NULL_TENSOR,
    )


def _layout() -> Summary.Value:
    layout = layout_pb2.Layout()
    category = layout.category.add(title="Learning and cluster health")
    for name, tags in CHARTS.items():
        category.chart.add(title=name).multiline.tag.extend(tags)
    return Summary.Value(
        tag=layout_metadata.CONFIG_SUMMARY_TAG,
        metadata=layout_metadata.create_summary_metadata(),
        tensor=make_tensor_proto(layout.SerializeToString()),
    )
