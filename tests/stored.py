"""Files that releases wrote, a folder for each. They are never edited or written again."""

import json
from pathlib import Path

import safetensors.numpy

import torchlean as tl
from torchlean import nn, optim

FIRST, SECOND = sorted(Path(__file__).with_name("release").glob("stored/*"))
"""A later folder holds only the formats and versions that are new in it."""


def trainer():
    """The one whose run `checkpoint.safetensors` holds."""
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.25), nn.Linear(3, 1))
    return tl.Trainer(model, nn.mse_loss, optim.Adam(0.1), seed=3, execution="eager")


def header_of(data):
    outer = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(outer["__metadata__"]["torchlean"])


def with_header(data, **changes):
    """A JSON file, or one of tensors."""
    if data.startswith(b'{"'):
        return json.dumps(json.loads(data) | changes).encode()
    text = json.dumps(header_of(data) | changes)
    return safetensors.numpy.save(safetensors.numpy.load(data), {"torchlean": text})
