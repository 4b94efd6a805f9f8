"""Write a policy, with its normalisation, as an ONNX file."""

import argparse
from pathlib import Path

from rondel.scripts import flags
from rondel.scripts.extras import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_trained(parser)
    parser.add_argument("--onnx", type=Path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> None:
    require("onnx", "onnx", "onnxscript")
    from rondel.algos.policy.onnx import to_onnx
    from rondel.cluster.evaluation.trained import Trained
    from rondel.cluster.storage.atomic import write_atomically

    trained = Trained(
        arguments.folder, arguments.last, flags.given_trust(arguments), needs_env=False
    )
    module = trained.policy.to_torch()
    write_atomically(arguments.onnx, to_onnx(module))
    print(f"Wrote {arguments.onnx}")
    inputs = module.examples()
    for role, tensors in (("input", inputs), ("output", module(*inputs.values()))):
        for name, tensor in tensors.items():
            kind = str(tensor.dtype).removeprefix("torch.")
            print(f"  {role} {name}: a batch of {kind} {tuple(tensor.shape[1:])}")
