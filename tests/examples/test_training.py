"""Each example that trains learns an easy problem, and does so again from the same seed."""

import io
import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from tokenizers import ByteLevelBPETokenizer
from workspace import VERSE, losses, number, output, refusal

import torchlean as tl
from torchlean.cli._catalogue import EXAMPLES

pytestmark = pytest.mark.usefixtures("workspace")

IMAGES = "--n-total 60 --holdout 0.2 --batch-size 8 --lr 0.03"
TEXT = "--windows 999 --holdout 0.1 --batch-size 16"
CORPUS = "--data-file data/real/text/tiny_shakespeare.txt"
LEARNERS = {
    "mlp": "--steps 60 --lr 0.02 --holdout 0.2",
    "kan": "--steps 60 --lr 0.05 --holdout 0.2",
    "lstm_regression": "--steps 60 --lr 0.05 --holdout 0.1",
    "cnn": f"{IMAGES} --steps 30 --augment",
    "resnet": f"{IMAGES} --steps 30",
    "vit": f"{IMAGES} --steps 30",
    "rnn": f"{TEXT} --steps 60 --lr 1",
    "lstm": f"{TEXT} --steps 100 --lr 2",
    "transformer": f"{TEXT} --steps 100 --lr 0.3 --vocab 8 --width 8",
    "gpt2": f"{TEXT} --steps 100 --lr 0.03",
    "text_gpt2": f"{CORPUS} --allow-small-data --holdout 0.1 --batch-size 8 --steps 200 --width 32",
    "mamba": f"{TEXT} --steps 60 --lr 0.05",
    "autoencoder": f"{IMAGES} --steps 60",
    "mae": f"{IMAGES} --steps 100 --width 8",
    "diffusion": "--dataset cifar10 --n-total 60 --holdout 0.2 --batch-size 8 --lr 0.01 --steps 99",
    "fno1d_burgers": "--batch-size 8",
    "data_csv": "--holdout 0.2",
    "data_npy": "--holdout 0.2",
    "data_cifar10": "--real-cifar10 --n-total 50 --epochs 3 --channels 4 --lr 0.01",
}
BRIEF = {
    **dict.fromkeys([*LEARNERS, "quickstart_mlp", "gpt_adder", "chargpt"], "--steps 2"),
    "text_gpt2": f"{CORPUS} --allow-small-data --generate 3",
    "diffusion": "--n-total 1 --steps 1 --hidden-c 2",
    "data_cifar10": "--epochs 1 --n-total 20 --channels 2",
    "ppo_cartpole": "--updates 2",
    "ppo_gridworld": "--updates 2 --eval-episodes 1",
    "ppo_pong_ram": "--updates 1 --horizon 8 --eval-episodes 1 --eval-max-steps 70",
    "graphspec": "",
    "ir_axis_ops": "",
}
ENVIRONMENTS = {"ppo_cartpole": "gymnasium", "ppo_pong_ram": "ale_py"}


@pytest.mark.parametrize("name", LEARNERS)
def test_it_beats_its_baseline_on_held_out_data(name):
    printed = output(f"{name} {LEARNERS[name]} --execution typed-graph")
    before, after = losses(printed)
    assert after < before
    measure, found, baseline = re.search(r"heldout_(\w+)=(\S+) baseline=(\S+)", printed).groups()
    assert (float(found) > float(baseline)) == (measure == "accuracy")
    assert printed.endswith(f"{name}: ok\n")


@pytest.mark.parametrize("name", BRIEF)
def test_one_seed_gives_one_result_in_either_execution(name):
    line = f"{name} {BRIEF[name]} --seed 3"
    eager = output(line)
    assert output(f"{line} --execution typed-graph").replace("typed-graph", "eager") == eager
    if "Where to write the training log" in output(f"{name} -h"):
        log = tl.TrainLog.load(re.search(r"wrote (\S+log.json)", eager)[1])
        assert log.title.startswith(name)
        assert all(np.isfinite(values[-1]) for values in log.series.values())


@pytest.mark.parametrize("name", BRIEF)
def test_on_a_gpu(name, cuda):
    if name in ENVIRONMENTS:
        pytest.importorskip(ENVIRONMENTS[name])
    assert BRIEF.keys() | {"gpt2_saved"} == {n for n, e in EXAMPLES.items() if e.support.cuda}
    on_card, on_host = (output(f"{name} {BRIEF[name]} --device {d}") for d in ("cuda", "cpu"))
    assert "(device=cuda)" in on_card
    if "loss=" in on_host:
        assert losses(on_card)[0] == pytest.approx(losses(on_host)[0], abs=1e-4)


def test_memory_is_watched(cuda):
    assert output("mlp --steps 4 --cuda-mem-watch 2 --device cuda").count("allocated_bytes=") == 2


def test_the_first_mlp_learns():
    printed = output("quickstart_mlp")
    assert printed.startswith("[TorchLean] arithmetic: native binary32\n")
    assert losses(printed)[1] < 0.01 < losses(printed)[0]
    assert number("trained(heldout)", printed) == pytest.approx(0.2, abs=0.1)
    assert printed.count("\nstep ") == 8


@pytest.mark.parametrize(
    "name",
    [name for name in BRIEF if "--export" in output(f"{name} -h") and name != "ppo_pong_ram"],
)
def test_an_exported_model_runs_elsewhere_and_can_be_bounded(name, tmp_path):
    output(f"{name} {BRIEF[name]} --export {tmp_path}/m.onnx")
    graph, session = tl.load(tmp_path / "m.onnx"), onnxruntime.InferenceSession(tmp_path / "m.onnx")
    x = np.random.default_rng(0).random(graph.nodes[0].shape, np.float32)
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    lower, upper = tl.bounds(graph, x, x)
    assert ((lower <= y) & (y <= upper) & (upper - lower < 0.5)).all()


def test_chargpt_learns_a_verse_and_keeps_it(tmp_path):
    sampling = "--top-k 1 --repeat-penalty 1 --generate 12 --execution typed-graph"
    line = f"chargpt --steps 150 --lr 0.01 --batch-size 8 --eval-every 0 {sampling}"
    printed = output(f"{line} --save-checkpoint {tmp_path}/c")
    assert printed.count("val_loss") == 1
    assert number("val_loss", printed) < 0.6
    assert f"generated={VERSE[:26]}\n" in printed
    assert losses(output(f"chargpt --load-checkpoint {tmp_path}/c"))[0] < 0.6


def test_a_saved_gpt2_samples_as_the_trained_one(tmp_path):
    sampling = "--generate 30 --sample-seed 1 --ascii-only"
    trained = output(f"gpt2 --steps 3 {sampling} --save-checkpoint {tmp_path}/g")
    saved = output(f"gpt2_saved --checkpoint {tmp_path}/g {sampling}")
    (text,) = re.findall(r"generated=(.*)\ngpt2: ok", trained, re.S)
    assert f"prompt=First Citizen:\nsampled={text}\n" in saved
    assert (len(text), text.isascii()) == (44, True)
    assert "shape" in refusal(f"gpt2_saved --checkpoint {tmp_path}/g --width 8")
    assert "steps=0 " in output("gpt2 --tinystories-valid")


def test_a_conversation(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("ab\n:show\n:clear\n:show\n:q\nunread\n"))
    printed = output("gpt2 --interactive --generate 2 --top-k 1 --ascii-only")
    assert re.search(r"> generated=(ab..)\n> context=\1\n> > context=\n> gpt2: ok", printed, re.S)


def test_byte_pairs_and_finetuning(tmp_path):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([VERSE], show_progress=False)
    vocabulary, merges = tokenizer.save_model(str(tmp_path))
    printed = output(
        f"text_gpt2 {CORPUS} --allow-small-data --bpe-vocab {vocabulary} --bpe-merges {merges} "
        f"--max-chars 410 --finetune-file {CORPUS.split()[1]} --finetune-steps 3 --generate 2"
    )
    tokens = tokenizer.encode(VERSE[:410]).ids
    assert f"tokens={len(tokens)} vocabulary={len(set(tokens))}\n" in printed
    assert re.findall(r"steps=(\d+)", printed) == ["1", "3"]


def test_the_adder(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("x\n9 + 6\n"))
    printed = output("gpt_adder --overfit-probe --a 9 --b 6 --steps 30 --lr 0.01 --interactive")
    assert "9 + 6 = 15\n" in printed
    assert "got `x`\n> 15\n" in printed
    for optimizer in ("sgd", "adagrad", "rmsprop", "adam", "adadelta"):
        before, after = losses(output(f"gpt_adder --steps 1 --train-split --optim {optimizer}"))
        assert after < before


def test_diffusion_writes_pictures(tmp_path):
    names = "reference", "noisy", "reconstruct", "sample"
    files = " ".join(f"--{name}-ppm {tmp_path}/{name}.ppm" for name in names)
    output(f"diffusion {LEARNERS['diffusion']} --execution typed-graph {files}")
    clean, noisy, rebuilt, sample = (
        np.array(Image.open(tmp_path / f"{n}.ppm"), int) for n in names
    )
    original = np.load("data/real/cifar10/cifar10_train_X.npy")[48, :, :4, :4]
    assert np.abs(clean - 255 * original.transpose(1, 2, 0)).max() < 0.51
    assert np.abs(rebuilt - clean).mean() < np.abs(noisy - clean).mean() / 1.5
    assert sample.shape == (4, 4, 3)


def test_the_operators_files():
    output("fno1d_burgers --steps 2")
    table = tl.data.load_csv(
        "data/real/fno/predictions.csv", ["i", "x", "input", "target", "prediction"]
    )
    assert (table[:, 3] == np.load("data/real/fno/burgers_test_y.npy")[0]).all()
    assert list(tl.TrainLog.load("data/real/fno/trainlog.json").series) == ["train_mse", "test_mse"]


def test_ppo_finds_a_shortest_path():
    printed = output("ppo_gridworld --preset learn --updates 30")
    assert number("avg_return", printed) == 5.75
    path = json.loads(Path("data/rl/ppo_gridworld_path.json").read_text())["after"]
    policy = json.loads(Path("data/rl/ppo_gridworld_policy.json").read_text())["after"]
    assert (len(path), path[0], path[-1]) == (7, [0, 0], [3, 3])
    moves = {1: [1, 0], 3: [0, 1]}
    assert [moves[policy[4 * r + c]] for r, c in path[:-1]] == np.diff(path, axis=0).tolist()


def test_ppo_balances_a_pole_for_longer():
    output("ppo_cartpole --preset learn --updates 10 --eval-episodes 2")
    returns = tl.TrainLog.load("data/rl/ppo_cartpole_trainlog.json").series["avg_return"]
    assert returns[0] < 30 < 100 < max(returns)


def test_pong_runs_on_the_emulator():
    assert "environment: 128 bytes, reward=0.000000" in output("ppo_pong_ram --check-env-only")
    assert number("avg_return", output(f"ppo_pong_ram {BRIEF['ppo_pong_ram']}")) == -1


def test_checking_data_trains_nothing():
    printed = output("data_cifar10 --check-only")
    assert "train=16 test=184" in printed
    assert "loss" not in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mlp --csv data/samples/small_regression.csv", "its header is x1,x2,y"),
        ("mlp --holdout 0.001", "leaves one side empty"),
        ("lstm_regression --windows 513", "513 rows were asked for, and there are 512"),
        ("cnn --x data/samples/small_regression_X.npy", "should be (N, 3, 32, 32)"),
        ("cnn --crop 33", "--crop must be at most 32"),
        ("data_npy --y data/real/fno/burgers_test_y.npy", "differ in their number of rows"),
        ("chargpt --seq-len 200", "no longer than the context"),
        ("chargpt --prompt é", "which the corpus does not"),
        (f"rnn {CORPUS} --tiny-shakespeare", "choose one corpus"),
        ("rnn --data-file data/samples/small_regression_X.npy", "is not text"),
        ("gpt2_saved", "--checkpoint is required"),
        ("gpt2_saved --checkpoint nowhere/g.safetensors", "cannot be read"),
        ("text_gpt2", "--data-file is required"),
        (f"text_gpt2 {CORPUS}", "under 100 MiB"),
        (f"text_gpt2 {CORPUS} --bpe-vocab v", "go together"),
        ("gpt_adder --probes 12+3", "got `12+3`"),
        ("diffusion --T 4 --reconstruct-step 4", "--reconstruct-step < --T"),
    ],
)
def test_refusals(line, message):
    assert message in refusal(line)
