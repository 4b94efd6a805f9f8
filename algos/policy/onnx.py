"""A policy as an ONNX graph."""

import logging
import warnings

import torch

from .module import PolicyModule


def to_onnx(module: PolicyModule) -> bytes:
    examples, batch = module.examples(), torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            tuple(examples.values()),
            input_names=list(examples),
            output_names=list(module(*examples.values())),
            dynamic_shapes=(tuple({0: batch} for _ in examples),),
            optimize=False,  # it would fold away constants that are merely close to 0 or 1
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()
