"""What a saved model keeps beyond its values: its digest, its names, and the files around it."""

import ast
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from cases import normal
from exported import assert_close, in_onnxruntime, in_pytorch, torch_model
from models import DEMO, prop

import torchlean as tl
from torchlean import nn
from torchlean.ir._graph import graph_digest

SUFFIXES = pytest.mark.parametrize("suffix", [".onnx", ".graph"])
ROW, IMAGE = normal(1, 6), normal(1, 2, 7, 8)


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2)).initialize(0)


class Rearranging(nn.Module):
    def __init__(self):
        self.first, self.shared = nn.Linear(6, 12), nn.Linear(3, 3, bias=False)

    def forward(self, x):
        grid = self.first(x).relu().reshape(2, 2, 3)
        left, right = self.shared(self.shared(grid.permute(1, 0, 2))).split([1, 2], -1)
        parts = [
            *(left.expand(2, 2, 3), right.detach(), grid[1:, ::-1, ::2], grid[0, 1, -1]),
            *(grid[:, [1, 1, 0]], grid[[0, 1], :, [2, 0]], grid.gather(2, np.ones((2, 2, 1), int))),
            *(x.gather(1, [[4, 0]]), grid @ self.shared.weight.T, grid._padded([(1, 2)], 0.5)),
            *(grid.sum((0, 2)), grid.mean(1), (1 - grid) * 0.1 / 3),
        ]
        return tl.cat([part.flatten() for part in parts]), x


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 1, 1)),
        *(nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, groups=2), nn.AvgPool2d(3, 2, 1), nn.GELU("tanh")),
        *(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.Conv2d(4, 2, 2, padding="same")),
        *(nn.LayerNorm(4), nn.Flatten(), nn.Softmax(1)),
    ).eval()


def slope():
    model = mlp()
    return tl.grad(lambda x: model(x)[0, 1])


@SUFFIXES
@pytest.mark.parametrize(("make", "example"), [(mlp, ROW), (Rearranging, ROW), (cnn, IMAGE)])
def test_a_traced_graph_keeps_its_digest(make, example, suffix, tmp_path):
    graph = tl.trace(make(), example)
    tl.save(graph, tmp_path / f"m{suffix}.gz")
    assert graph_digest(tl.load(tmp_path / f"m{suffix}.gz")) == graph_digest(graph)


@SUFFIXES
@pytest.mark.parametrize("make", [mlp, Rearranging, slope])
def test_a_certificate_for_the_traced_graph_checks_against_the_file(make, suffix, tmp_path):
    model, path = make(), tmp_path / f"m{suffix}"
    graph = tl.trace(model, ROW)
    unsafe = prop(ROW[0] - 0.1, ROW[0] + 0.1, graph.output_size, "(>= Y_1 100)")
    certificate = tl.verify(graph, unsafe).certificate
    tl.save(graph, path)
    assert tl.check(tl.load(path), unsafe, certificate)
    tl.save(tl.trace(lambda x: model(-x), ROW), path)
    assert not tl.check(tl.load(path), unsafe, certificate)


@SUFFIXES
def test_a_model_that_was_read_is_written_as_it_was(suffix, tmp_path):
    graph = tl.load(DEMO / "brake.onnx")
    tl.save(graph, tmp_path / f"m{suffix}")
    again = tl.load(tmp_path / f"m{suffix}")
    assert graph_digest(again) == graph_digest(graph)
    assert [node.name for node in again.nodes] == [node.name for node in graph.nodes]


def test_a_cnns_certificate_checks_against_its_file(tmp_path):
    graph = tl.trace(cnn(), IMAGE)
    tl.save(graph, tmp_path / "m.onnx")
    unsafe = prop(IMAGE.ravel() - 1e-3, IMAGE.ravel() + 1e-3, 32, "(>= Y_0 100)")
    assert tl.check(tmp_path / "m.onnx", unsafe, tl.verify(graph, unsafe).certificate)


def test_the_source_is_a_module_that_trains(tmp_path):
    model = mlp()
    tl.save(tl.trace(model, ROW), tmp_path / "m.py")
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name} moved"))
    theirs = torch_model(moved / "m.py")
    assert "F.linear(x, self.p_0_weight, self.p_0_bias)" in (moved / "m.py").read_text()
    assert "import torchlean" not in (moved / "m.py").read_text()
    theirs(torch.tensor(ROW)).sum().backward()
    expected = tl.grad(lambda m: m(ROW).sum())(model)
    assert_close([item.grad for item in theirs.parameters()], expected)


NAMES = [
    '"]); raise SystemExit; (["',
    "a\nraise SystemExit\n",
    '"""{0}{outputs}\\',
    *("forward", "__metadata__", "class", "0", "output", "wëight\U0001f600", "\ud800", "\0"),
]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_any_name_on_every_node_is_only_a_name(name, tmp_path):
    plain = tl.trace(mlp(), ROW)
    graph = replace(plain, nodes=tuple(replace(node, name=name) for node in plain.nodes))
    for suffix in (".onnx", ".py", ".graph"):
        tl.save(graph, tmp_path / f"m{suffix}")
    tl.save(plain, tmp_path / "plain.py")

    def outline(path):
        return [type(item) for item in ast.walk(ast.parse(path.read_text()))]

    assert outline(tmp_path / "m.py") == outline(tmp_path / "plain.py")
    assert_close(in_pytorch(tmp_path / "m.py", [ROW]), plain(ROW))
    assert_close(in_onnxruntime(tmp_path / "m.onnx", [ROW]), plain(ROW))
    assert {node.name for node in tl.load(tmp_path / "m.graph").nodes} == {name}


def test_an_attribute_cannot_put_text_into_the_source(tmp_path):
    plain = tl.trace(lambda x: x.softmax(1), ROW)
    nodes = plain.nodes[0], replace(plain.nodes[1], attributes={"axis": "exit()"})
    with pytest.raises(tl.InputError, match="'axis' cannot be"):
        tl.save(replace(plain, nodes=nodes), tmp_path / "m.py")


@pytest.mark.parametrize("suffix", [".onnx", ".graph", ".py"])
def test_a_failed_save_leaves_the_old_files(suffix, tmp_path, monkeypatch):
    path = tmp_path / f"m{suffix}"
    tl.save(tl.trace(mlp(), ROW), path)
    before = {item: item.read_bytes() for item in tmp_path.iterdir()}
    with pytest.raises(tl.InputError, match="custom"):
        tl.save(tl.trace(tl.custom("twice", lambda x: 2 * x), ROW), path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(tl.InputError, match="No space left"):
        tl.save(tl.trace(Rearranging(), ROW), path)
    assert {item: item.read_bytes() for item in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "message"),
    [("m.pt", "must end in one of"), ("m.py.gz", "gzipped"), ("absent/m.py", "no folder")],
)
def test_a_name_that_cannot_be_written(name, message, tmp_path):
    with pytest.raises(tl.InputError, match=message):
        tl.save(tl.trace(mlp(), ROW), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_module_or_its_dropout_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(tl.InputError, match=r"trace\(\)"):
        tl.save(mlp(), tmp_path / "m.onnx")
    with pytest.raises(tl.InputError, match=r"\(uniform\).*\.eval\(\)"):
        tl.save(tl.trace(nn.Dropout(), ROW), tmp_path / "m.onnx")


def test_writing_imports_neither_onnx_nor_pytorch(tmp_path):
    script = f"""
import sys, torchlean as tl
for suffix in ("onnx", "graph", "py"):
    tl.save(tl.load({str(DEMO / "brake.onnx")!r}), "m." + suffix)
assert not {{"onnx", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    onnx.checker.check_model(tmp_path / "m.onnx")
