"""Reading forests of decision trees, as choices from the leaves up and one sum."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_DEPTH, MAX_DERIVED_ELEMENTS
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.formats._onnx_call import ABSENT, Call
from torchlean.formats._onnx_further import ML, reads
from torchlean.formats._onnx_ml import label_of, rows_of, transformed
from torchlean.ops._builder import Symbol
from torchlean.ops._recipes import is_nan
from torchlean.ops._value import concatenate
from torchlean.storage._scalars import FLOAT32

_TESTS = {
    **{b"BRANCH_LEQ": operator.le, b"BRANCH_LT": operator.lt, b"BRANCH_EQ": operator.eq},
    **{b"BRANCH_GTE": operator.ge, b"BRANCH_GT": operator.gt, b"BRANCH_NEQ": operator.ne},
}
_LEAF = b"LEAF"
_COLUMNS = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")


class _Node(NamedTuple):
    tree: int
    number: int
    mode: bytes
    feature: int
    threshold: float
    if_true: int
    if_false: int
    is_true_of_nan: int


def _table(*columns: Any) -> Iterator[tuple[Any, ...]]:
    if len(set(map(len, columns))) != 1 or not columns[0]:
        raise InputError("its lists are empty, or differ in length")
    return ticking(zip(*columns, strict=True))


class _Forest:
    def __init__(self, call: Call, prefix: str, width: int) -> None:
        if call.dtype() != FLOAT32 or any("_as_tensor" in name for name in call.attributes):
            raise InputError("trees in any type but float32 are not supported")
        self._call, self._x, self._width = call, rows_of(call), width
        columns = [call.attribute(f"nodes_{name}") for name in _COLUMNS]
        tracks = call.attributes.get("nodes_missing_value_tracks_true") or [0] * len(columns[0])
        self._nodes = {row[:2]: _Node(*row) for row in _table(*columns, tracks)}
        parts = (call.attribute(f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids"))
        weights = call.attribute(f"{prefix}_weights")
        self.votes = {row[:3]: row[3] for row in _table(*parts, weights)}
        if (len(self._nodes), len(self.votes)) != (len(tracks), len(weights)):
            raise InputError("a node or a vote is given twice")
        if not all(0 <= target < width for *_, target in self.votes):
            raise InputError("a vote is for no class or target")
        if len(self._nodes) * width > MAX_DERIVED_ELEMENTS:
            raise InputError(f"its leaves hold over {MAX_DERIVED_ELEMENTS:,} values")

    def always_votes_for(self) -> set[int]:
        """The classes for which every leaf of some tree has a vote."""
        leaves = [node for node in self._nodes.values() if node.mode == _LEAF]
        pairs = [(leaf, target) for leaf in leaves for target in range(self._width)]
        trees = {(leaf.tree, target) for leaf, target in pairs}
        trees -= {(leaf.tree, at) for leaf, at in pairs if (*leaf[:2], at) not in self.votes}
        return {target for _, target in trees}

    def values(self) -> Symbol:
        """By tree, row and target."""
        roots = list({node.tree: node for node in reversed(self._nodes.values())}.values())[::-1]
        levels, level = [], roots
        while level:
            levels.append(sorted(dict.fromkeys(level), key=operator.attrgetter("mode")))
            level = [child for node in ticking(levels[-1]) for child in self._children(node)]
            if len(levels) > MAX_DEPTH:
                raise InputError(f"a tree has a cycle, or is over {MAX_DEPTH} deep")
        below: Any = None
        places: dict[_Node, int] = {}
        for level in reversed(levels):
            modes = sorted({node.mode for node in level})
            groups = ([node for node in level if node.mode == mode] for mode in modes)
            below = concatenate([self._group(group, below, places) for group in groups])
            places = {node: at for at, node in enumerate(level)}
        chosen: Symbol = below[np.array([places[root] for root in roots])]
        return chosen

    def _children(self, node: _Node) -> list[_Node]:
        keys = [(node.tree, node.if_true), (node.tree, node.if_false)] * (node.mode != _LEAF)
        is_known = node.mode in _TESTS and 0 <= node.feature < self._x.shape[1]
        if keys and not (is_known and all(key in self._nodes for key in keys)):
            raise InputError(f"node {node.number} of tree {node.tree} is malformed")
        return [self._nodes[key] for key in keys]

    def _group(self, nodes: list[_Node], below: Symbol, places: dict[_Node, int]) -> Symbol:
        if nodes[0].mode == _LEAF:
            targets = range(self._width)
            votes = [[self.votes.get((*node[:2], at), 0) for at in targets] for node in nodes]
            shape = len(nodes), self._x.shape[0], self._width
            return self.stored(np.broadcast_to(np.array(votes, np.float32)[:, None], shape))
        x = self._x.T[np.array([node.feature for node in nodes])]
        thresholds = np.array([[node.threshold] for node in nodes], np.float32)
        holds = _TESTS[nodes[0].mode](x, self.stored(thresholds))
        if (tracks := np.array([[node.is_true_of_nan] for node in nodes], bool)).any():
            holds = holds | (is_nan(x) & self.stored(tracks))
        one, other = np.array([[places[child] for child in self._children(n)] for n in nodes]).T
        return below[one].where(holds.unsqueeze(-1), below[other])

    def stored(self, values: Array) -> Symbol:
        return Symbol(self._call.builder, self._call.builder.stored(np.array(values)))

    def with_base(self, total: Symbol) -> Symbol:
        base = np.array(self._call.attributes.get("base_values", ()), np.float32)
        if base.size not in (0, self._width):
            raise InputError("its base values do not fit its scores")
        return total + self.stored(base) if base.size else total


@reads("TreeEnsembleRegressor", ML, widens=False)
def _regressor(call: Call) -> int:
    forest, name = _Forest(call, "target", call.attribute("n_targets")), "aggregate_function"
    if (aggregate := call.text(name, "SUM")) not in ("SUM", "AVERAGE"):
        raise InputError(f"{name} = {aggregate} is not supported")
    values = forest.values()
    return transformed(
        call, forest.with_base(values.sum(0) if aggregate == "SUM" else values.mean(0))
    )


@reads("TreeEnsembleClassifier", ML, widens=False)
def _classifier(call: Call) -> list[int]:
    classes = call.attributes.get("classlabels_int64s", ())
    count = len(classes or call.attribute("classlabels_strings"))
    if count < 2 or (count == 2 and any(call.attribute("class_ids"))):
        raise InputError("two classes or fewer are supported only with one score")
    forest = _Forest(call, "class", 1 if count == 2 else count)
    scores, has_base = forest.with_base(forest.values().sum(0)), call.attributes.get("base_values")
    if count > 2:  # a class without a vote cannot win, whatever the others score
        is_plain = has_base or len(forest.always_votes_for()) == count
        label = label_of(call, classes, scores.argmax(1)) if is_plain else ABSENT
        return [label, transformed(call, scores)]
    is_signed = min(forest.votes.values()) < 0
    if call.text("post_transform", "NONE") != ("LOGISTIC" if is_signed else "NONE"):
        raise InputError("runtimes differ on this mix of two classes, weights and post_transform")
    both = concatenate([-scores if is_signed else 1 - scores, scores], 1)
    winner = (scores[:, 0] > (0 if is_signed else 0.5)).to(np.dtype("int64"))
    return [label_of(call, classes, winner), transformed(call, both)]
