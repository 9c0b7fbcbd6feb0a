"""To PyTorch source, and from weights that PyTorch wrote as JSON."""

from pathlib import Path
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn
from torchlean._errors import located
from torchlean._files import make_folder, write_artifact
from torchlean.examples._run import Run, numbers
from torchlean.formats._json import read_object, require_stamp, stamp, write_json
from torchlean.interop._torch_source import standalone_source
from torchlean.nn import models


class _MLP(nn.Module):
    example = np.array([0.5, 0.8], np.float32)

    def __init__(self) -> None:
        self.layers = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))

    def forward(self, input: tl.Tensor) -> Any:
        return self.layers(input)


class _CNN(nn.Module):
    example = np.arange(1, 65, dtype=np.float32).reshape(1, 1, 8, 8)

    def __init__(self) -> None:
        self.conv1, self.conv2 = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 2, 3, padding=1)
        self.fc = nn.Linear(8, 2)

    def forward(self, input: tl.Tensor) -> Any:
        hidden = nn.max_pool(self.conv1(input).relu(), 2)
        return self.fc(nn.max_pool(self.conv2(hidden).relu(), 2).flatten(1))


class _Encoder(nn.Module):
    """One post-norm block with one head. A matrix is (inputs, outputs)."""

    example = np.array([[1.5, 1.5]], np.float32)

    def __init__(self, random: np.random.Generator) -> None:
        for name in ("Wq", "Wk", "Wv", "Wo", "W1", "W2"):
            setattr(self, name, nn.Parameter(random.normal(size=(2, 2)).astype(np.float32)))
        for name in ("b1", "b2", "norm1_beta", "norm2_beta", "norm1_gamma", "norm2_gamma"):
            setattr(self, name, nn.Parameter(tl.full((2,), float("gamma" in name))))
        self.norm = nn.LayerNorm(2, elementwise_affine=False)

    def forward(self, input: tl.Tensor) -> Any:
        attended = nn.scaled_dot_product_attention(
            input @ self.Wq, input @ self.Wk, input @ self.Wv
        )
        x = self.norm(input + attended @ self.Wo) * self.norm1_gamma + self.norm1_beta
        fed = (x @ self.W1 + self.b1).relu() @ self.W2 + self.b2
        return self.norm(x + fed) * self.norm2_gamma + self.norm2_beta


def _script(graph: tl.Graph, example: Any) -> str:
    call = f"print(Model()(torch.tensor({example.tolist()})).tolist())"
    return f'{standalone_source(graph)}\n\nif __name__ == "__main__":\n    {call}\n'


def pytorch_roundtrip(run: Run) -> None:
    choices = {"mlp": _MLP(), "cnn": _CNN(), "transformer": _Encoder(run.random)}
    model, stem = choices[run.model].initialize(run.seed), run.out_dir / run.model
    weights = run.weights or Path(f"{stem}.json")
    if run.action == "import" and not (run.weights or weights.exists()):
        raise tl.InputError(f"{weights}: there is no such file; give --weights, or export first")
    if run.action == "import" or run.weights:
        document = read_object(weights)
        with located(weights):
            if "version" in document:  # other programs' have none
                require_stamp(document, "json-weights")
            if not isinstance(document.get("params"), dict):
                raise tl.InputError("it has no object 'params'")
            model.load_state_dict(document["params"])
    print(f"output = {numbers(np.ravel(model(model.example)))}")
    if run.action == "export":
        graph = tl.trace(model, model.example)
        make_folder(run.out_dir)
        tl.save(graph, f"{stem}.py")
        write_artifact(f"{stem}_with_weights.py", _script(graph, model.example).encode())
        params = {name: value.tolist() for name, value in model.state_dict().items()}
        write_json(f"{stem}.json", stamp("json-weights") | {"params": params})
        for ending in (".py", ".weights.safetensors", "_with_weights.py", ".json"):
            print(f"wrote {stem}{ending}")


def torch_ir_pytorch(run: Run) -> None:
    attention = nn.MultiheadAttention(4, 2, batch_first=True).initialize(run.seed)
    choices: dict[str, Any] = {
        "mlp": nn.MLP(4, 8, 2),
        "linear": nn.Linear(4, 2),
        "sum": lambda x: x.sum(),
        "autoencoder": models.Autoencoder([4, 3, 2]),
        "mha": lambda x: attention(x, x, x)[0],
        "mha-mask": lambda x: attention(x, x, x, is_causal=True)[0],
        "transformer": nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
    }
    model, example = choices[run.arch], run.random.normal(size=(1, 3, 4)).astype(np.float32)
    if isinstance(model, nn.Module):
        model.initialize(run.seed).eval()
    print(_script(tl.trace(model, example), example), end="")
    print(f"    # torchlean's result: {np.asarray(model(example)).tolist()}")
