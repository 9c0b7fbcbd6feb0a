"""Small models of the next byte."""

import numpy as np

from torchlean import nn, optim
from torchlean.examples._run import Run
from torchlean.examples._text import (
    BYTES,
    continued,
    corpus,
    next_token_loss,
    show,
    train_on_tokens,
)
from torchlean.examples._training import finish, rate, trainer_for, transformer_sizes
from torchlean.nn import models


def rnn(run: Run, cell: str = "rnn") -> None:
    recurrence = models.RecurrentModel(run.hidden, run.hidden, run.vocab, cell=cell)
    _descend(run, nn.Sequential(nn.Embedding(run.vocab, run.hidden), recurrence))


def lstm(run: Run) -> None:
    rnn(run, "lstm")


def transformer(run: Run) -> None:
    _descend(run, models.CausalTransformer(run.vocab, run.seq_len, **transformer_sizes(run)))


def _descend(run: Run, model: nn.Module) -> None:
    tokens = BYTES.encode(corpus(run)).astype(np.int64) % run.vocab
    trainer = trainer_for(run, model, next_token_loss, optim.SGD(rate(run)), clip_grad_norm=1.0)
    finish(run, train_on_tokens(run, trainer, tokens, run.vocab), model)


def mamba(run: Run) -> None:
    model = models.MambaModel(BYTES.size, width=run.width, num_layers=run.layers)
    trainer = trainer_for(run, model, next_token_loss, optim.Adam(rate(run)))
    finish(run, train_on_tokens(run, trainer, BYTES.encode(corpus(run)), BYTES.size), model)
    show("generated", continued(run, model, BYTES, run.prompt, least=1))
