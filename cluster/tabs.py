"""What TensorBoard's HParams and Custom Scalars tabs show."""

from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams import plugin_data_pb2
from tensorboard.util.tensor_util import make_tensor_proto

CHARTS = {
    "return": ["rollout/ep_rew_mean", "eval/mean_reward"],
    "losses": ["train/.*loss"],
    "steps per second": ["time/fps"],
    "steps per second, by worker": ["workers/.*"],
    "workers and restarts": ["cluster/workers", "cluster/restarts"],
    "staleness": ["cluster/staleness"],
    "dropped gradients": ["cluster/dropped_gradients"],
    "server busy": ["cluster/server_busy"],
}


def tabs(settings: Mapping[str, Any]) -> list[Summary.Value]:
    return [_hparams(settings), _layout()]


def _hparams(settings: Mapping[str, Any]) -> Summary.Value:
    """TensorBoard works out the columns itself, and puts first the settings that differ."""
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
