"""GPTs on characters and bytes, and real GPT-2."""

import re
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean import optim
from torchlean._extras import optional
from torchlean._types import Array
from torchlean.examples._run import Run, held_out
from torchlean.examples._text import (
    BYTES,
    Codec,
    batches,
    byte_pairs,
    continued,
    converse,
    corpus,
    next_token_loss,
    show,
    train_on_tokens,
)
from torchlean.examples._training import finish, rate, train, trainer_for, transformer_sizes
from torchlean.nn.models import CausalTransformer

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_GPT2_FILES = ["config.json", "model.safetensors", "vocab.json", "merges.txt"]


def _characters(text: str) -> Codec:
    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}

    def encode(given: str) -> Array:
        if missing := sorted(set(given) - numbers.keys()):
            raise tl.InputError(f"--prompt holds {missing[0]!r}, which the corpus does not")
        return np.array([numbers[character] for character in given], np.int32)

    return Codec(len(alphabet), encode, lambda tokens: "".join(alphabet[t] for t in tokens))


def chargpt(run: Run) -> None:
    sizes, text = transformer_sizes(run), corpus(run)
    codec = _characters(text)
    (seen,), (unseen,) = held_out(0.1, codec.encode(text))
    training, testing = (batches(tokens, run.seq_len, run.batch_size) for tokens in (seen, unseen))
    # The default prompt should not stand in the way of another corpus.
    fits = run.prompt != "First Citizen:" or set(run.prompt) <= set(text)
    prompt = codec.decode(codec.encode(run.prompt if fits and run.prompt else text[0]).tolist())

    model = CausalTransformer(
        codec.size, run.seq_len, dropout=run.dropout, activation="relu", **sizes
    )
    trainer = trainer_for(run, model, next_token_loss, optim.AdamW(rate(run)))

    def validate() -> dict[str, float]:
        loss = trainer.evaluate(testing, batches=run.eval_iters)["loss"]
        print(f"step {trainer.steps}: val_loss={loss:.6f}", flush=True)
        return {"loss": loss}

    finish(
        run, train(run, trainer, training, validation=validate, eval_every=run.eval_every), model
    )
    show("generated", continued(run, model, codec, prompt))


def gpt2(run: Run) -> None:
    run.steps = int(run.device == "cuda") if run.steps is None else run.steps
    model = CausalTransformer(BYTES.size, run.seq_len, **transformer_sizes(run))
    tokens = BYTES.encode(corpus(run).ljust(run.seq_len + 1))
    trainer = trainer_for(run, model, next_token_loss, optim.Adam(rate(run)))
    finish(run, train_on_tokens(run, trainer, tokens, BYTES.size), model)
    show("generated", continued(run, model, BYTES, run.prompt, run.seq_len))
    if run.interactive:
        run.generate = run.generate or 64
        converse(lambda text: continued(run, model, BYTES, text, run.seq_len))


def gpt2_saved(run: Run) -> None:
    if not run.checkpoint:
        raise tl.InputError("--checkpoint is required")
    path = Path(run.checkpoint)
    if not path.parent.exists() and _HUB_NAME.fullmatch(run.checkpoint) and not _is_weights(path):
        path = _from_hub(run.checkpoint)
    if path.is_dir():
        model, least = CausalTransformer.from_gpt2(path), 1
        codec = byte_pairs(path / "vocab.json", path / "merges.txt")
    else:
        model = CausalTransformer(BYTES.size, run.seq_len, **transformer_sizes(run))
        tl.load_weights(model, path)
        codec, least = BYTES, run.seq_len
    show("loaded", run.checkpoint)
    show("prompt", run.prompt)
    show("sampled", continued(run, model, codec, run.prompt, least))


def _is_weights(path: Path) -> bool:
    return path.suffix in (".safetensors", ".json", ".bin", ".ckpt", ".gz")


def _from_hub(name: str) -> Path:
    hub = optional("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=_GPT2_FILES))
    except Exception as error:  # The client's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise tl.InputError(f"{name}: no such file, and the hub did not give it: {cause}") from None
