"""A GPT on a text of your own."""

import numpy as np

import torchlean as tl
from torchlean import optim
from torchlean._types import Array
from torchlean.examples._run import Run
from torchlean.examples._text import (
    BYTES,
    Codec,
    byte_pairs,
    continued,
    converse,
    next_token_loss,
    read_corpus,
    show,
    train_on_tokens,
)
from torchlean.examples._training import finish, rate, trainer_for, transformer_sizes
from torchlean.nn.models import CausalTransformer

_LEAST_BYTES, _KEPT_TOKENS = 100 * 2**20, 512
_FOR_BYTES = {"seq_len": 4, "width": 4, "heads": 2, "feedforward": 8, "layers": 1}
_FOR_PAIRS = _FOR_BYTES | {"width": 8, "heads": 1, "feedforward": 32}


def _narrowed(codec: Codec, tokens: Array) -> tuple[Codec, Array]:
    """The first tokens seen are numbered from 0, and all others become 0."""
    kept = tokens[np.sort(np.unique(tokens, return_index=True)[1])[:_KEPT_TOKENS]]
    numbers = np.zeros(codec.size, np.int32)
    numbers[kept] = np.arange(len(kept))
    narrow = Codec(
        len(kept),
        lambda text: numbers[codec.encode(text)],
        lambda found: codec.decode(kept[list(found)].tolist()),
    )
    return narrow, numbers[tokens]


def text_gpt2(run: Run) -> None:
    if run.data_file is None:
        raise tl.InputError("--data-file is required")
    if (run.bpe_vocab is None) != (run.bpe_merges is None):
        raise tl.InputError("--bpe-vocab and --bpe-merges go together")
    text = read_corpus(run.data_file)
    if len(text.encode()) < _LEAST_BYTES and not run.allow_small_data:
        raise tl.InputError(f"{run.data_file} has under 100 MiB; --allow-small-data accepts it")
    second = run.finetune_file and read_corpus(run.finetune_file)[: run.max_chars]
    for name, default in (_FOR_PAIRS if run.bpe_vocab else _FOR_BYTES).items():
        vars(run)[name] = vars(run)[name] or default
    codec = byte_pairs(run.bpe_vocab, run.bpe_merges) if run.bpe_vocab else BYTES
    tokens, run.lr = codec.encode(text[: run.max_chars]), 1e-3
    if run.bpe_vocab:
        (codec, tokens), run.batch_size = _narrowed(codec, tokens), 2 * run.batch_size
    print(f"tokens={len(tokens)} vocabulary={codec.size}")

    more_steps = (run.finetune_steps or run.steps) if second else 0
    model = CausalTransformer(codec.size, run.seq_len, **transformer_sizes(run))
    trainer = trainer_for(run, model, next_token_loss, optim.Adam(rate(run, more_steps)))
    log = train_on_tokens(run, trainer, tokens, codec.size)
    if second:
        print(f"finetuning on {run.finetune_file}")
        run.steps = more_steps
        log = train_on_tokens(run, trainer, codec.encode(second), codec.size)
    finish(run, log, model)
    show("generated", continued(run, model, codec, run.prompt, least=1))
    if run.interactive:
        run.generate = run.generate or 64
        converse(lambda typed: continued(run, model, codec, typed, least=1))
