"""Public models from Hugging Face, against their own runtimes."""

import re
import time

import numpy as np
import onnxruntime
import pytest
import torch
from torch_draws import Use

import torchlean as tl

pytestmark = pytest.mark.slow
MINILM = "Xenova/all-MiniLM-L6-v2"


def from_the_hub(fetch, *names):
    try:
        return fetch(*names)
    except OSError as error:
        pytest.skip(f"{names[0]} cannot be fetched: {error}")


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_an_image_classifier(name):
    from transformers import AutoModelForImageClassification

    classifier = from_the_hub(AutoModelForImageClassification.from_pretrained, name).eval()
    module = Use(lambda pixels: classifier(pixels).logits, [])
    module.classifier = classifier
    x = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    graph, scores = tl.from_torch(module, x), module(x).detach().numpy()
    np.testing.assert_allclose(graph(x), scores, 1e-3, 1e-3)

    claim, started = tl.robustness(x.numpy(), scores.argmax(), 1e-3, classes=1000), time.monotonic()
    try:
        result = tl.verify(graph, claim, timeout=20, max_memory=2, workers=1)
        said = result.reason
        assert result.verdict != "unsat"
    except tl.InputError as error:
        said = str(error)
    assert time.monotonic() - started < 22
    assert re.search("GB at least|longer timeout|are supported|too many to bound", said), said


@pytest.mark.parametrize(("file", "tolerance"), [("model", 1e-4), ("model_quantized", 0.25)])
def test_a_sentence_encoder(file, tolerance):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    path = from_the_hub(hf_hub_download, MINILM, f"onnx/{file}.onnx")
    tokenizer = Tokenizer.from_file(from_the_hub(hf_hub_download, MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokens = tokenizer.encode("A verdict holds for the program that really runs.")
    inputs = np.array([[tokens.ids], [tokens.attention_mask], [tokens.type_ids]])
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # sums that do not saturate
    session = onnxruntime.InferenceSession(path, options)
    feeds = {value.name: item for value, item in zip(session.get_inputs(), inputs, strict=True)}
    (expected,) = session.run(None, feeds)
    graph = tl.load(path, dims={"sequence_length": len(tokens.ids)})
    assert graph.input_size == inputs.size
    for network in (graph, tl.load(path)):
        np.testing.assert_allclose(network(*inputs), expected, 0, tolerance)
