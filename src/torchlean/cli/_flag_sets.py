"""Flags that several examples share."""

from torchlean.cli._flags import (
    BOOLEAN,
    COUNT,
    LOG,
    NATURAL,
    NOT_NEGATIVE,
    ONNX,
    POSITIVE,
    ROWS,
    SHARE,
    SWITCH,
    TEXT,
    Flag,
    Kind,
    path,
)

Flags = tuple[Flag, ...]

_SIZES = {
    "width": "Features in each layer.",
    "hidden": "Units in each hidden layer.",
    "layers": "Blocks or hidden layers.",
    "heads": "Attention heads.",
    "feedforward": "Units in a block's feed-forward layer.",
    "channels": "Channels of the first convolution.",
    "stages": "Stages, each with twice the channels of the one before.",
    "stride": "Of each convolution.",
    "crop": "The side of the top-left square of each image that is used.",
    "patch": "The side of a patch.",
    "seq_len": "Tokens of context.",
    "vocab": "A token is a byte modulo this.",
    "windows": "How many evenly spaced stretches of the text to train on.",
    "basis": "Triangular functions on each edge.",
    "modes": "Frequencies kept.",
    "features": "How many of an image's values are used.",
    "code": "Values at the narrowest point.",
    "horizon": "Steps played for each update.",
    "epochs": "Passes over the data.",
    "batch": "Rows in each update.",
}

EXPORT = Flag("--export", ONNX, None, "Write the trained model as .onnx, for `torchlean verify`.")
HOLDOUT = Flag("--holdout", SHARE, "0", "The share of the data that is kept for scoring.")
INTERACTIVE = Flag("--interactive", SWITCH, "false", "Then read prompts, until :q.")
PROMPT = Flag("--prompt", TEXT, "First Citizen:", "The text to continue.")
CHECKPOINTS = (
    path("--load-checkpoint", "Weights to start from."),
    path("--save-checkpoint", "Where to write the trained weights."),
)
CORPUS = (
    path("--data-file", "A text."),
    Flag("--tiny-shakespeare", SWITCH, "false", "The default corpus."),
)
STORIES = Flag("--tinystories-valid", SWITCH, "false", "Use TinyStories' validation text.")
ARRAYS = (
    path("--x", "The inputs as .npy, in place of the prepared ones."),
    path("--y", "The targets, likewise."),
)


def sizes(**defaults: int) -> Flags:
    return tuple(
        Flag(f"--{name.replace('_', '-')}", COUNT, str(default), _SIZES[name])
        for name, default in defaults.items()
    )


def steps(default: int | None, kind: Kind = COUNT) -> Flag:
    return Flag(
        "--steps", kind, None if default is None else str(default), "Updates of the weights."
    )


def rate(default: str) -> Flag:
    return Flag("--lr", POSITIVE, default, "The learning rate.")


def log(default: str) -> Flag:
    return Flag("--log", LOG, default, "Where to write the training log.")


def training(log_file: str, count: Flag, lr: str | None, batch: int = 1) -> Flags:
    return (
        count,
        *([rate(lr)] if lr else []),
        Flag("--batch-size", COUNT, str(batch), "Data items in each update."),
        Flag("--decay", BOOLEAN, "false", "Warm the rate up, and then lower it to 0."),
        log(log_file),
        Flag("--cuda-mem-watch", NATURAL, "0", "Print CUDA's allocated memory every N updates."),
    )


def images(rows: int | None = 1) -> Flags:
    return (
        *ARRAYS,
        Flag("--n-total", ROWS, None if rows is None else str(rows), "Rows to load."),
        HOLDOUT,
    )


def generation(count: int, *defaults: float) -> Flags:
    temperature, top_k, penalty, window, seed = map(str, defaults)
    return (
        PROMPT,
        Flag("--generate", NATURAL, str(count), "Tokens to add to the prompt."),
        Flag("--temperature", NOT_NEGATIVE, temperature, "0 is greedy."),
        Flag("--top-k", NATURAL, top_k, "Draw among so many tokens; 0 is all, 1 greedy."),
        Flag("--repeat-penalty", POSITIVE, penalty, "Divides the odds of a recent token."),
        Flag("--repeat-window", NATURAL, window, "How many tokens count as recent."),
        Flag("--sample-seed", NATURAL, seed, "Decides the draws."),
        Flag("--ascii-only", BOOLEAN, "false", "Draw only printable ASCII and line breaks."),
    )


def ppo(command: str, lr: str, *defaults: int, **model: int) -> Flags:
    updates, every, episodes, longest = map(str, defaults)
    return (
        Flag("--updates", COUNT, updates, "Rounds of playing and learning."),
        Flag("--eval-every", COUNT, every, "Updates between evaluations."),
        Flag("--eval-episodes", COUNT, episodes, "Greedy episodes in each."),
        Flag("--eval-max-steps", COUNT, longest, "The longest such episode."),
        log(f"data/rl/{command}_trainlog.json"),
        rate(lr),
        *sizes(**model),
        EXPORT,
    )
