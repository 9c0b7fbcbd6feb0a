"""Hugging Face's GPT-2 files, in the terms of `CausalTransformer`."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._errors import InputError, describe
from torchlean._files import FilePath
from torchlean._types import Array
from torchlean.formats._json import read_object
from torchlean.nn._activations import GELU
from torchlean.nn._checks import require, require_choice

_ACTIVATIONS = {
    "gelu_new": GELU("tanh"),
    "gelu_pytorch_tanh": GELU("tanh"),
    "gelu": "gelu",
    "relu": "relu",
    "silu": "silu",
}
_OPTIONS = {
    "vocab_size": ("vocab_size", 50257),
    "context_length": ("n_positions", 1024),
    "width": ("n_embd", 768),
    "num_heads": ("n_head", 12),
    "num_layers": ("n_layer", 12),
    "feedforward": ("n_inner", None),
    "dropout": ("resid_pdrop", 0.1),
    "layer_norm_eps": ("layer_norm_epsilon", 1e-5),
    "tie_weights": ("tie_word_embeddings", True),
}
"""Our name, then theirs and its default."""
_FIXED = {
    "model_type": "gpt2",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
}
_OUTSIDE_BLOCKS = {
    "wte.weight": "embedding.weight",
    "wpe.weight": "positions.weight",
    "ln_f.weight": "encoder.norm.weight",
    "ln_f.bias": "encoder.norm.bias",
    "lm_head.weight": "head.weight",
}
_INSIDE_BLOCKS = {
    "ln_1": "norm1.",
    "attn.c_attn": "self_attn.in_proj_",
    "attn.c_proj": "self_attn.out_proj.",
    "ln_2": "norm2.",
    "mlp.c_fc": "linear1.",
    "mlp.c_proj": "linear2.",
}
_BLOCK_WEIGHT = re.compile(r"h\.(\d+)\.(.+)\.(weight|bias)")
_STORED_MASK = re.compile(r"h\.\d+\.attn\.(masked_)?bias")


def gpt2_options(folder: FilePath) -> dict[str, Any]:
    path = str(Path(folder, "config.json"))
    config = read_object(path)
    for name, only in _FIXED.items():
        found = config.get(name, only)
        require(path, found == only, f"{name} must be {only!r}, not {found!r}")
    activation = config.get("activation_function", "gelu_new")
    require_choice(path, _ACTIVATIONS, activation_function=activation)
    options = {ours: config.get(*theirs) for ours, theirs in _OPTIONS.items()}
    return options | {"activation": _ACTIVATIONS[activation]}


def gpt2_state(folder: FilePath, tied: bool) -> dict[str, Array]:
    state = {}
    for stored, values in _arrays(Path(folder, "model.safetensors")).items():
        name = stored.removeprefix("transformer.")
        if (match := _BLOCK_WEIGHT.fullmatch(name)) and match[2] in _INSIDE_BLOCKS:
            # GPT-2 keeps a linear layer's weight as (in, out).
            state[f"encoder.layers.{match[1]}.{_INSIDE_BLOCKS[match[2]]}{match[3]}"] = values.T
        elif not _STORED_MASK.fullmatch(name):
            state[_OUTSIDE_BLOCKS.get(name, name)] = values
    if not tied and "head.weight" in state:
        state["head.bias"] = np.zeros(state["head.weight"].shape[:1])
    return state


def _arrays(path: Path) -> dict[str, Array]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: cannot be read: {describe(error)}") from None
