"""The example commands, by the groups of the help. Defaults are TorchLean's smoke tests."""

from functools import partial

from torchlean.cli import _flag_sets as sets
from torchlean.cli._example import CPU_ONLY, MODEL, SUPERVISED, Example
from torchlean.cli._flag_sets import EXPORT, HOLDOUT, sizes, steps
from torchlean.cli._flags import (
    BOOLEAN,
    COUNT,
    DIGIT,
    NATURAL,
    NOT_NEGATIVE,
    ROWS,
    SHARE,
    TEXT,
    Flag,
    one_of,
    path,
    switch,
)

_plain = partial(Example, support=CPU_ONLY)


def _learning(text: str) -> dict[str, str]:
    return {"learn": f"{text} --execution typed-graph"}


def _log(command: str) -> str:
    return f"data/examples/{command}_trainlog.json"


def _model(
    module: str, name: str, title: str, count: Flag, lr: str | None, *flags: Flag, learn: str
) -> Example:
    training = sets.training(_log(name), count, lr)
    return Example(module, name, title, *training, *flags, presets=_learning(f"{learn} --decay"))


_CARS = path("--csv", "A table with the header x1,...,x7,y."), HOLDOUT, EXPORT
_AUGMENT = Flag("--augment", BOOLEAN, "false", "Shift and mirror each training image at random.")
_CLASSIFIER = *sets.images(), _AUGMENT, EXPORT
_ALL_IMAGES = "--n-total all --holdout 0.2"
_TEXT = *sets.CORPUS, HOLDOUT
_ALL_TEXT = "--windows 1000000 --holdout 0.1"
_RECURRENT = *_TEXT, *sizes(windows=16, seq_len=4, vocab=8, hidden=4)
_LEARN_RECURRENT = f"{_ALL_TEXT} --vocab 128 --seq-len 16 --hidden 64 --batch-size 32 --steps 1500"
_BYTE_GPT = sizes(seq_len=4, width=4, heads=2, feedforward=8, layers=1)
_LARGER_GPT = "--seq-len 32 --width 64 --heads 4 --feedforward 256 --layers 2"
_OPTIMIZERS = "adamw", "sgd", "adagrad", "rmsprop", "adam", "adadelta"
_SAMPLES = path("--data-dir", "Where the data is.", "data/samples")
_SMALL = *sizes(batch=5, hidden=8), sets.rate("0.05"), HOLDOUT, EXPORT
_LEARN_SMALL = _learning("--steps 1000 --hidden 32 --lr 0.01 --holdout 0.2")

# fmt: off
_QUICKSTARTS = (
    _plain("quickstarts", "quickstart_tensors", "Build, reshape and print tensors"),
    _plain("quickstarts", "quickstart_autograd", "Differentiate a function and a model"),
    Example(
        "quickstarts", "quickstart_mlp", "Train a small ReLU network on a grid",
        steps(200), *sizes(hidden=8), EXPORT,
        support=SUPERVISED,
        presets=_learning("--steps 1000 --hidden 32"),
    ),
)

_SUPERVISED = (
    _model(
        "regression", "mlp", "Predict a car's fuel use with an MLP", steps(1), "1e-3",
        *_CARS, *sizes(hidden=32, layers=1),
        learn="--steps 3000 --lr 0.01 --batch-size 8 --holdout 0.2",
    ),
    _model(
        "regression", "kan", "The same with a Kolmogorov-Arnold layer", steps(20), "1e-2",
        *_CARS, *sizes(basis=4),
        learn="--steps 2000 --batch-size 8 --holdout 0.2",
    ),
    _model(
        "regression", "lstm_regression", "Forecast household power", steps(100), "0.01",
        path("--data-dir", "Where the data is.", "data/real/household_power"),
        *sets.ARRAYS, Flag("--windows", ROWS, "512", "Rows to load."), HOLDOUT, EXPORT,
        Flag("--report-offset", NATURAL, "96", "The window to print."), *sizes(hidden=8),
        Flag("--residual", BOOLEAN, "false", "Predict the change from the last value."),
        Flag("--weight-decay", NOT_NEGATIVE, "0", "Pulls the weights toward 0."),
        learn="--windows all --residual --weight-decay 3e-3 --steps 200 --lr 0.02 --batch-size 32 "
        "--holdout 0.2",
    ),
    _model(
        "vision", "cnn", "Classify CIFAR-10 with a convolutional network", steps(1), "1e-3",
        *_CLASSIFIER, *sizes(crop=8, channels=4, stages=1, stride=2),
        learn=f"{_ALL_IMAGES} --crop 32 --channels 32 --stages 3 --stride 1 --augment "
        "--steps 1500 --lr 2e-3 --batch-size 32",
    ),
    _model(
        "vision", "resnet", "The same with a residual network", steps(1), "1e-3",
        *_CLASSIFIER, *sizes(crop=8, channels=4, stages=1, layers=2),
        Flag("--batch-norm", BOOLEAN, "false", "Normalise after each convolution."),
        learn=f"{_ALL_IMAGES} --crop 32 --channels 16 --stages 3 --layers 1 --batch-norm --augment "
        "--steps 1000 --lr 5e-3 --batch-size 32",
    ),
    _model(
        "vision", "vit", "The same with a vision transformer", steps(1), "1e-3",
        *_CLASSIFIER, *sizes(crop=4, patch=2, width=4, heads=2, feedforward=8, layers=2),
        learn=f"{_ALL_IMAGES} --crop 32 --patch 8 --width 64 --heads 4 --feedforward 128 --augment "
        "--steps 1000 --batch-size 32",
    ),
)

_SEQUENCE = (
    _model(
        "sequences", "rnn", "Predict the next byte with an RNN", steps(1), "1e-2", *_RECURRENT,
        learn=f"{_LEARN_RECURRENT} --lr 1",
    ),
    _model(
        "sequences", "lstm", "The same with an LSTM", steps(1), "1e-2", *_RECURRENT,
        learn=f"{_LEARN_RECURRENT} --lr 4",
    ),
    _model(
        "sequences", "transformer", "The same with a causal transformer", steps(1), "1e-4",
        *_TEXT, *sizes(windows=16, vocab=4), *_BYTE_GPT,
        learn=f"{_ALL_TEXT} --vocab 128 {_LARGER_GPT} --batch-size 16 --steps 600 --lr 0.3",
    ),
    Example(
        "gpt", "chargpt", "Train a character-level GPT, and sample from it",
        *sets.training(_log("chargpt"), steps(2), "3e-4", batch=2), *sets.CORPUS, *sets.CHECKPOINTS,
        *sizes(width=32, heads=4, layers=2, seq_len=16),
        Flag("--dropout", SHARE, "0", "The share of values dropped in training."),
        Flag("--eval-every", NATURAL, "1", "Updates between validations; 0 is only at the end."),
        Flag("--eval-iters", COUNT, "1", "Batches in each validation."),
        *sets.generation(32, 0.9, 12, 1.15, 64, 7),
        presets={
            **_learning(
                "--width 96 --layers 3 --seq-len 48 --batch-size 24 --steps 1500 --lr 3e-3 "
                "--decay --eval-every 500 --eval-iters 40 --generate 300"
            ),
            "karpathy": "--width 384 --heads 6 --layers 6 --dropout 0.2 --batch-size 64 "
            "--seq-len 256 --steps 5000 --eval-every 500 --eval-iters 200 --generate 500 "
            "--temperature 1 --top-k 0 --repeat-penalty 1 --repeat-window 0 --sample-seed 1337 "
            "--prompt '\n'",
        },
    ),
    _model(
        "gpt", "gpt2", "Train a byte-level GPT; no steps by default on a CPU",
        steps(None, NATURAL), "1e-3", *_TEXT, sets.STORIES, *sizes(windows=1), *_BYTE_GPT,
        *sets.generation(0, 0.85, 12, 1.25, 24, 0), *sets.CHECKPOINTS, sets.INTERACTIVE,
        learn=f"{_ALL_TEXT} {_LARGER_GPT} --batch-size 16 --steps 800 --lr 3e-3 --generate 200",
    ),
    Example(
        "gpt", "gpt2_saved", "Sample from a gpt2 checkpoint, or from real GPT-2 weights",
        Flag("--checkpoint", TEXT, None, "Required: a file, a folder, or a hub's owner/name."),
        *_BYTE_GPT, *sets.generation(96, 0.85, 12, 1.25, 24, 7),
        support=MODEL._replace(typed_graph=False),
        presets={"learn": _LARGER_GPT},
    ),
    Example(
        "corpus", "text_gpt2", "Train a GPT on your own text, in bytes or GPT-2's tokens",
        *sets.training(_log("text_gpt2"), steps(1), None), HOLDOUT,
        path("--data-file", "Required: a text of at least 100 MiB."),
        switch("--allow-small-data", "Accept a smaller one."),
        path("--bpe-vocab", "GPT-2's vocab.json."),
        path("--bpe-merges", "Its merges.txt."),
        Flag("--max-chars", COUNT, None, "Read only so much of each text."),
        path("--finetune-file", "A text to go on with."),
        Flag("--finetune-steps", COUNT, None, "Updates on it; by default as --steps."),
        *(flag._replace(default=None) for flag in _BYTE_GPT),
        sets.PROMPT, Flag("--generate", NATURAL, "0", "Tokens to add."), sets.INTERACTIVE,
        presets=_learning(
            f"{_LARGER_GPT} --batch-size 16 --steps 800 --holdout 0.1 --generate 100"
        ),
    ),
    _model(
        "adder", "gpt_adder", "Teach a GPT to add two digits", steps(1000), "5e-4",
        Flag("--optim", one_of(*_OPTIMIZERS), "adamw", "The optimizer."),
        Flag("--a", DIGIT, "7", "The first digit of the sum to show."),
        Flag("--b", DIGIT, "8", "The second."),
        Flag("--probes", TEXT, "0+0,7+8", "More sums to show."),
        switch("--train-split", "Train on 80 sums, and test on the other 20."),
        switch("--overfit-probe", "Train on a + b alone."),
        *sizes(width=32, heads=2, feedforward=128, layers=2), sets.INTERACTIVE,
        learn="--steps 1000 --lr 3e-3",
    ),
    _model(
        "sequences", "mamba", "Predict the next byte with a state-space model", steps(1), "2e-3",
        *_TEXT, sets.STORIES, *sizes(windows=1, seq_len=4, width=4, layers=1),
        *sets.generation(0, 0.9, 16, 1, 0, 0),
        learn=f"{_ALL_TEXT} --seq-len 16 --width 48 --batch-size 16 --steps 600 --lr 0.01 "
        "--generate 100",
    ),
)

_GENERATIVE = (
    _model(
        "vision", "autoencoder", "Compress images and rebuild them", steps(10), "1e-3",
        *sets.images(), *sizes(features=16, hidden=8, code=4), EXPORT,
        learn=f"{_ALL_IMAGES} --features 3072 --hidden 128 --code 32 --steps 1000 --batch-size 32",
    ),
    _model(
        "vision", "mae", "Fill in hidden patches with a transformer", steps(10), "1e-3",
        *sets.images(), *sizes(crop=4, patch=2, width=4, heads=2, feedforward=8, layers=1),
        learn=f"{_ALL_IMAGES} --crop 24 --patch 4 --width 48 --heads 4 --feedforward 96 --layers 2 "
        "--steps 600 --batch-size 16 --lr 3e-3",
    ),
    _model(
        "diffusion", "diffusion", "Learn to denoise images, and sample", steps(50), "1e-3",
        Flag("--dataset", one_of("imagenet64", "cifar10"), "imagenet64", "200 rows, or one."),
        *(*sets.images(None), *(flag._replace(default=None) for flag in sizes(crop=4))),
        Flag("--hidden-c", COUNT, "16", "Channels inside."), *sizes(layers=2),
        Flag("--T", COUNT, "100", "Levels of noise."),
        Flag("--beta-start", SHARE, "1e-4", "The first level's variance."),
        Flag("--beta-end", SHARE, "0.12", "The last one's."),
        Flag("--reconstruct-step", NATURAL, None, "The level to rebuild from; by default T/4."),
        path("--sample-ppm", "Write an image drawn from noise."),
        path("--reference-ppm", "Write an image of the data."),
        path("--noisy-ppm", "Write it with noise."),
        path("--reconstruct-ppm", "Write it denoised."),
        learn=f"--dataset cifar10 {_ALL_IMAGES} --crop 32 --hidden-c 32 --steps 1500 --lr 3e-3 "
        "--batch-size 8",
    ),
    Example(
        "operators", "fno1d_burgers", "Learn to solve Burgers' equation",
        *sets.training("data/real/fno/trainlog.json", steps(50), "5e-3"), *sets.ARRAYS,
        path("--test-x", "The test inputs."),
        path("--test-y", "The test targets."),
        Flag("--train-rows", ROWS, "128", "Rows to train on."),
        Flag("--test-rows", ROWS, "32", "Rows to test on."),
        Flag("--eval-rows", ROWS, "16", "The most rows of each that are scored."),
        path("--plot-csv", "For one test row's prediction.", "data/real/fno/predictions.csv"),
        *sizes(width=8, modes=8, layers=1), EXPORT,
        presets=_learning(
            "--train-rows all --test-rows all --eval-rows all --width 16 --layers 3 --steps 1500 "
            "--batch-size 16 --decay"
        ),
    ),
    Example(
        "operators", "complex_regression", "Fit a line in complex numbers",
        Flag("steps", NATURAL, "50", "Updates of the weights."),
        path("checkpoint", "Save the weights here, and load them again."),
        support=CPU_ONLY._replace(arithmetics=("native", "complex")),
    ),
)

_REINFORCEMENT = (
    Example(
        "reinforcement", "ppo_cartpole", "Balance a pole with PPO",
        *sets.ppo("ppo_cartpole", "3e-4", 1000, 50, 5, 500, hidden=32, horizon=64, epochs=2),
        presets=_learning("--horizon 512 --epochs 10 --lr 3e-3 --eval-every 5 --eval-episodes 20"),
    ),
    Example(
        "reinforcement", "ppo_gridworld", "Cross a grid with PPO",
        *sets.ppo("ppo_gridworld", "3e-3", 2000, 50, 20, 128, hidden=32, horizon=64, epochs=8),
        path("--policy", "For each cell's action.", "data/rl/ppo_gridworld_policy.json"),
        path("--path", "For the greedy walk.", "data/rl/ppo_gridworld_path.json"),
        presets=_learning("--updates 100 --eval-every 10 --eval-episodes 1"),
    ),
    Example(
        "reinforcement", "ppo_pong_ram", "Play Pong from its memory with PPO",
        *sets.ppo("ppo_pong_ram", "2.5e-4", 2000, 100, 5, 10000, hidden=64, horizon=128, epochs=1),
        switch("--check-env-only", "Reset the emulator, and take one checked step."),
        presets=_learning("--updates 10000 --hidden 256 --horizon 1024 --epochs 8"),
    ),
    _plain("reinforcement", "dqn_replay", "Sample a replay buffer, and compute DQN's losses"),
)

_INTEROP = (
    _plain(
        "pytorch", "pytorch_roundtrip", "Write PyTorch source, or read JSON weights",
        Flag("--model", one_of("mlp", "cnn", "transformer"), "mlp", "Which network."),
        Flag("--action", one_of("export", "import"), "export", "Which way."),
        path("--weights", "JSON weights; import defaults to those that export wrote."),
        path("--out-dir", "Where export writes.", "data/examples/pytorch"),
    ),
)

_DATA = (
    Example(
        "loading", "data_csv", "Validate a CSV file, and train on it", steps(30), _SAMPLES,
        path("--csv", "A table whose last column is the target."), *_SMALL,
        support=SUPERVISED,
        presets=_LEARN_SMALL,
    ),
    Example(
        "loading", "data_npy", "The same from .npy arrays", steps(20), _SAMPLES,
        *sets.ARRAYS, *_SMALL,
        support=SUPERVISED,
        presets=_LEARN_SMALL,
    ),
    Example(
        "loading", "data_cifar10", "Split images at random, and train on them",
        _SAMPLES._replace(default=None),
        switch("--real-cifar10", "Use CIFAR-10, and not its made-up look-alike."),
        *sets.ARRAYS, Flag("--n-total", ROWS, "200", "Rows to load."),
        Flag("--train-size", COUNT, None, "Rows to train on; by default four in five."),
        *sizes(epochs=5, batch=20, channels=16), sets.rate("1e-3"), EXPORT,
        switch("--check-only", "Load and split, but do not train."),
        presets=_learning("--real-cifar10 --n-total all --epochs 8"),
    ),
)

_CHECKS = (
    _plain("checks", "factorizations", "Check Cholesky and QR factors"),
    _plain("checks", "transcendentals", "Check the gradients of exponentials"),
)

_ARCHITECTURES = one_of(*["mlp", "linear", "sum", "autoencoder", "mha", "mha-mask", "transformer"])
_DEEP_DIVES = (
    _plain("checks", "autograd_transforms", "Jacobians, Hessians and higher derivatives"),
    _plain("floats", "floats_arb_ieee_compare", "Arb's intervals beside binary32"),
    _plain("floats", "float32_semantics", "One network in native and software binary32"),
    Example(
        "floats", "numerical_certificate", "Certify the range of every float32 value",
        support=CPU_ONLY._replace(banner=False),
    ),
    Example("graphs", "graphspec", "Describe models as typed graphs", support=SUPERVISED),
    Example(
        "graphs", "ir_axis_ops", "Softmax, LayerNorm and concatenation along an axis",
        support=SUPERVISED._replace(asks=False),
    ),
    _plain(
        "graphs", "one_semantic_universe", "Run and bound one graph",
        Flag("--samples", COUNT, "50", "Points to compare with the bounds."),
    ),
    Example(
        "pytorch", "torch_ir_pytorch", "Print a model as a PyTorch script",
        Flag("--arch", _ARCHITECTURES, "mlp", "The model."),
        support=CPU_ONLY._replace(banner=False),
    ),
)
# fmt: on

GROUPS = {
    "Quickstarts": _QUICKSTARTS,
    "Supervised and vision": _SUPERVISED,
    "Sequence": _SEQUENCE,
    "Generative and operator learning": _GENERATIVE,
    "Reinforcement learning": _REINFORCEMENT,
    "PyTorch interop": _INTEROP,
    "Data": _DATA,
    "Numerical checks": _CHECKS,
    "Deep dives": _DEEP_DIVES,
}
EXAMPLES = {str(example.name): example for group in GROUPS.values() for example in group}
