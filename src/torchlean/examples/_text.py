"""Texts as tokens, windows of them, and sampling."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import torchlean as tl
from torchlean import nn
from torchlean._extras import optional
from torchlean._files import read_text
from torchlean._types import Array
from torchlean.examples._run import Run, held_out, prepared
from torchlean.examples._training import compare, train

next_token_loss = partial(nn.cross_entropy, dim=-1)
_SCORED_WINDOWS = 512
_PIECE = 2**20


class Codec(NamedTuple):
    size: int
    encode: Callable[[str], Array]
    decode: Callable[[Sequence[int]], str]


BYTES = Codec(
    256,
    lambda text: np.frombuffer(text.encode(errors="surrogateescape"), np.uint8),
    lambda tokens: bytes(tokens).decode(errors="replace"),
)


def byte_pairs(vocabulary: Path, merges: Path) -> Codec:
    """GPT-2's tokenizer."""
    tokenizers = optional("tokenizers")
    try:
        tokenizer = tokenizers.ByteLevelBPETokenizer(str(vocabulary), str(merges))
    except Exception as error:  # It raises no narrower class.
        raise tl.InputError(f"{vocabulary} and {merges} are no tokenizer: {error}") from None

    def encode(text: str) -> Array:
        # In pieces, since the tokenizer takes hundreds of bytes for each token.
        pieces = (text[at : at + _PIECE] for at in range(0, len(text) or 1, _PIECE))
        return np.concatenate([np.array(tokenizer.encode(piece).ids, np.int32) for piece in pieces])

    return Codec(tokenizer.get_vocab_size(), encode, tokenizer.decode)


def read_corpus(path: Path) -> str:
    text = read_text(path)
    if not text:
        raise tl.InputError(f"{path}: it is empty")
    return text


def corpus(run: Run) -> str:
    stories = vars(run).get("tinystories_valid", False)
    if bool(run.data_file) + run.tiny_shakespeare + stories > 1:
        raise tl.InputError("choose one corpus")
    name = "tinystories_valid" if stories else "tiny_shakespeare"
    how = f"download --{name.replace('_', '-')}"
    return read_corpus(run.data_file or prepared(Path(f"data/real/text/{name}.txt"), how))


def _spaced(tokens: Array, context: int, count: int | None) -> tuple[int, Callable[..., Any]]:
    """How many windows there are, and those of given numbers, with the same one token later."""
    places = len(tokens) - context
    if places < 1:
        raise tl.InputError(f"a split of {len(tokens)} tokens is no longer than the context")
    count = min(count or places, places)

    def windows(numbers: Array) -> tuple[Array, Array]:
        rows = tokens[numbers[:, None] * places // count + np.arange(context + 1)].astype(np.int64)
        return rows[:, :-1], rows[:, 1:]

    return count, windows


def batches(tokens: Array, context: int, rows: int, count: int | None = None) -> Callable[..., Any]:
    """For `Trainer.fit`: random windows, among `count` evenly spaced ones if that is given."""
    count, windows = _spaced(tokens, context, count)
    return lambda step, random: windows(random.integers(count, size=rows))


def train_on_tokens(run: Run, trainer: tl.Trainer, tokens: Array, size: int) -> tl.TrainLog:
    (seen,), test = held_out(run.holdout, tokens)
    scored = [_spaced(unseen, run.seq_len, _SCORED_WINDOWS) for unseen in test]
    log = train(run, trainer, batches(seen, run.seq_len, run.batch_size, vars(run).get("windows")))
    for count, windows in scored:
        x, y = windows(np.arange(count))
        counts = np.bincount(seen, minlength=size) + 1
        baseline = -np.log(counts / counts.sum())[y].mean()
        compare(log, "loss", trainer.evaluate(x, y)["loss"], baseline, "each token's frequency")
    return log


def continued(run: Run, model: Any, codec: Codec, prompt: str, least: int = 0) -> str:
    """The prompt and what follows. One of fewer than `least` tokens gets spaces before it."""
    spaces = " " * max(least - len(codec.encode(prompt)), 0)
    tokens = codec.encode(spaces + prompt).astype(np.int64)
    names = ("temperature", "repeat_penalty", "repeat_window")
    options = {name: vars(run)[name] for name in names if name in vars(run)}
    options |= {"top_k": vars(run).get("top_k") or None, "seed": vars(run).get("sample_seed", 0)}
    if vars(run).get("ascii_only"):
        texts = (codec.decode([token]).replace("\n", " ") for token in range(codec.size))
        options["allowed"] = [i for i, t in enumerate(texts) if t.isascii() and t.isprintable()]
    whole = model.generate(tokens, run.generate, **options).tolist()
    return prompt + codec.decode(whole[len(tokens) :])


def show(label: str, text: str) -> None:
    """A model may draw control characters, which must not reach a terminal."""
    shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    print(f"{label}={''.join(shown)}")


def typed_lines() -> Iterator[str]:
    while True:
        print("> ", end="", flush=True)
        line = sys.stdin.readline()
        if not line or line.strip() == ":q":
            return
        yield line.rstrip("\r\n")


def converse(answer: Callable[[str], str]) -> None:
    print("Type text to continue. :show prints all so far, :clear forgets it, and :q ends.")
    text = ""
    for line in typed_lines():
        if line.strip() == ":clear":
            text = ""
        elif line.strip() == ":show":
            show("context", text)
        else:
            text = answer(text + line)
            show("generated", text)
