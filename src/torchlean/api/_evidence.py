"""The folder that `certify` fills and `audit` reads. docs/evidence.md describes it."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from filelock import FileLock, Timeout

from torchlean._allowed import COUNT, LIMIT, one_of
from torchlean._errors import InputError, located
from torchlean._files import (
    FilePath,
    make_folder,
    read_bytes,
    replacing,
    write_artifact,
    write_bytes,
)
from torchlean._types import Array, Semantics
from torchlean.api._classifier import examples, sizes_of
from torchlean.api._property_file import numbers, restored_threat, spelled, stored_threat
from torchlean.api._study import FINE_RADII, Example, Finding, Record, Study
from torchlean.api._threats import Size
from torchlean.checker._certificate import read_certificate
from torchlean.data._loaders import load_npy
from torchlean.formats._container import pack, unpack
from torchlean.formats._graph_file import packed_graph, read_graph
from torchlean.formats._json import json_line, parsed_json, read_object, stamp, write_json

KIND, VERSION = "evidence", 1
CLAIM, MODEL, RESULTS, SUMS = "claim.safetensors", "model.graph", "results.jsonl", "SHA256SUMS"
EXAMPLES = "examples.npy"
FIRST_FILES = CLAIM, EXAMPLES, MODEL, RESULTS
CERTIFICATES, COUNTEREXAMPLES = "certificates", "counterexamples"

_VERDICTS = one_of(("unsat", "sat", "unknown", "timeout"))


class DataSet(Sequence[Example]):
    def __init__(self, x: Array, labels: Array, sizes: Sequence[Size]) -> None:
        """`sizes` has one for each example, or one for all."""
        self.x, self.labels, self.sizes = x, labels, sizes

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, number: Any) -> Any:
        x, label = self.x[number], int(self.labels[number])
        return Example(number, x, label, self.sizes[number % len(self.sizes)])


def _packed_claim(study: Study, data: DataSet) -> bytes:
    tables, header = stored_threat(study.threat)
    eps = spelled(data.sizes[0] if len(data.sizes) == 1 else data.sizes)
    digest = hashlib.sha256(f"{data.x.dtype.str} {data.x.shape}".encode())
    for example in data.x:
        digest.update(example.tobytes())
    header |= {"eps": eps, "semantics": study.semantics, "examples": digest.hexdigest()}
    return pack(KIND, VERSION, tables | {"labels": data.labels}, header)


def _write_examples(path: Path, x: Array) -> None:
    """Straight from the array: a copy would be the largest thing in memory."""
    try:
        with replacing(path) as file:
            np.save(file, x, allow_pickle=False)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def read_claim(folder: Path) -> tuple[Study, DataSet]:
    data = read_bytes(folder / CLAIM)
    with located(folder / CLAIM):
        tables, header = unpack(KIND, VERSION, data)
        one_of(get_args(Semantics)).require("its semantics", header.get("semantics"))
        x, labels = examples(load_npy(folder / EXAMPLES), tables.get("labels", np.zeros(0)))
        threat = restored_threat(x.shape[1:], tables, header)
        sizes = sizes_of(threat, numbers("eps", header.get("eps")), len(labels))
    study = Study(read_graph(folder / MODEL), threat, cast(Semantics, header["semantics"]))
    return study, DataSet(x, labels, sizes)


def files_of(number: int, finding: Finding | None = None) -> dict[str, str]:
    """Where its evidence is, by the field of a Record; without a finding, where any may be."""
    files = {
        "certificate": f"{CERTIFICATES}/{number:06}.cert",
        "radius_certificate": f"{CERTIFICATES}/{number:06}-radius.cert",
        "point": f"{COUNTEREXAMPLES}/{number:06}.json",
    }
    if finding is None:
        return files
    has = finding.verdict == "unsat", finding.radius is not None, finding.verdict == "sat"
    return {name: file for (name, file), there in zip(files.items(), has, strict=True) if there}


def all_files(findings: Mapping[int, Finding]) -> Iterator[str]:
    yield from FIRST_FILES
    for number in sorted(findings):
        yield from files_of(number, findings[number]).values()


def sum_line(folder: Path, name: str) -> bytes:
    """As `sha256sum` writes it."""
    try:
        with (folder / name).open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n".encode()
    except OSError as error:
        raise InputError(f"{folder / name}: cannot be read: {error.strerror}") from None


def _line(number: int, finding: Finding) -> bytes:
    timeout = finding.timeout if finding.timeout < math.inf else None
    radius = None if finding.radius is None else str(finding.radius)
    entry = finding._asdict() | {"timeout": timeout, "radius": radius}
    return json_line({"example": number, **entry})


def parsed_line(line: bytes) -> tuple[int, Finding]:
    entry = parsed_json(line)
    if type(entry) is not dict or set(entry) != {"example", *Finding._fields}:
        raise InputError(f"expected exactly the fields example, {', '.join(Finding._fields)}")
    number = entry.pop("example")
    entry["timeout"] = math.inf if entry["timeout"] is None else entry["timeout"]
    COUNT.require("the example", number)
    _VERDICTS.require("the verdict", entry["verdict"])
    LIMIT.require("the timeout", entry["timeout"])
    if not COUNT.holds(entry["radii"]) or entry["radii"] > FINE_RADII:
        raise InputError("its radii must be 0, 1 or 2")
    if entry["radius"] is not None:
        entry["radius"] = numbers("radius", {"shape": [], "values": [entry["radius"]]}).item()
    return number, Finding(**entry)


def read_record(folder: Path, number: int, finding: Finding) -> Record:
    parts: dict[str, Any] = {
        name: (_read_point if name == "point" else read_certificate)(folder / file)
        for name, file in files_of(number, finding).items()
    }
    return Record(finding, **parts)


def _read_point(path: Path) -> dict[str, Array]:
    document = read_object(path)
    point = {name: document[name] for name in ("inputs", "parameters") if name in document}
    is_numbers = (type(v) is list and all(type(n) is float for n in v) for v in point.values())
    if "inputs" not in point or not all(is_numbers):
        raise InputError(f"{path}: it holds no list of inputs")
    return {name: np.array(values) for name, values in point.items()}


class Evidence:
    """A finding counts once its line is whole, and that follows its files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._findings: dict[int, Finding] = {}

    def begin(self, study: Study, data: DataSet) -> None:
        """Or go on, where the folder holds the same claim."""
        folder = self._folder
        with located("the model"):
            wanted = {CLAIM: _packed_claim(study, data), MODEL: packed_graph(study.graph)}
        is_ours = (folder / CLAIM).exists()
        for name in (CLAIM, MODEL) if is_ours else (EXAMPLES, MODEL, RESULTS, SUMS):
            if (folder / name).exists() and not (
                is_ours and read_bytes(folder / name) == wanted[name]
            ):
                other = {CLAIM: "other examples or settings", MODEL: "another model"}
                held = f"evidence about {other[name]}" if is_ours else f"a file {name}"
                raise InputError(f"{folder}: it already holds {held}; give another folder")
        for name, content in wanted.items():
            if not (folder / name).exists():
                write_bytes(folder / name, content)
        _write_examples(folder / EXAMPLES, data.x)
        lines = read_bytes(folder / RESULTS).split(b"\n") if (folder / RESULTS).exists() else [b""]
        for line in lines[:-1]:
            with suppress(InputError):  # it is done again
                number, finding = parsed_line(line)
                self._findings |= {number: finding} if number < len(data) else {}
        self._write_results()

    def recall(self, number: int) -> Record | None:
        with suppress(InputError, KeyError):  # it is done again
            return read_record(self._folder, number, self._findings[number])
        return None

    def add(self, number: int, record: Record) -> None:
        folder, files = self._folder, files_of(number, record.finding)
        (folder / SUMS).unlink(missing_ok=True)
        for name, file in files_of(number).items():
            if name not in files:
                (folder / file).unlink(missing_ok=True)
            elif name == "point":
                assert record.witness is not None
                write_json(folder / file, stamp("witness") | record.witness._as_json())
            else:
                make_folder(folder / CERTIFICATES)
                getattr(record, name).save(folder / file)
        try:
            with (folder / RESULTS).open("ab") as results:
                results.write(_line(number, record.finding))
        except OSError as error:
            raise InputError(f"{folder / RESULTS}: cannot be written: {error.strerror}") from None
        self._findings[number] = record.finding

    def finish(self) -> None:
        self._write_results()
        lines = (sum_line(self._folder, name) for name in all_files(self._findings))
        write_bytes(self._folder / SUMS, b"".join(lines))

    def _write_results(self) -> None:
        lines = (_line(*item) for item in sorted(self._findings.items()))
        write_artifact(self._folder / RESULTS, b"".join(lines))


@contextmanager
def evidence_in(path: FilePath, study: Study, data: DataSet) -> Iterator[Evidence]:
    """It is finished only if the block ends well."""
    make_folder(folder := Path(path))
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another run is writing to it") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    with held:
        evidence = Evidence(folder)
        evidence.begin(study, data)
        yield evidence
        evidence.finish()
