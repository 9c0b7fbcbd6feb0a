import json

import numpy as np
import pytest
import torch
from layer_cases import shaken
from workspace import output

import torchlean as tl
from torchlean.nn.models import CausalTransformer


def test_distilgpt2_gives_the_logits_and_the_text_of_transformers():
    from huggingface_hub import snapshot_download
    from transformers import AutoTokenizer, GPT2LMHeadModel

    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
    try:
        folder = snapshot_download("distilbert/distilgpt2", allow_patterns=files)
    except OSError as error:
        pytest.skip(f"distilbert/distilgpt2 cannot be downloaded: {error}")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The proof of the theorem is", return_tensors="pt")
    theirs = GPT2LMHeadModel.from_pretrained(folder)
    tokens = theirs.generate(**prompt, max_new_tokens=10, do_sample=False, pad_token_id=0)
    logits = theirs(tokens).logits.detach()
    del theirs
    ours = CausalTransformer.from_gpt2(folder)
    np.testing.assert_allclose(ours(tokens), logits, rtol=0, atol=1e-3)
    assert ours.generate(prompt.input_ids, 10).tolist() == tokens.tolist()
    del ours
    greedy = "--prompt 'The proof of the theorem is' --generate 3 --top-k 1 --repeat-penalty 1"
    printed = output(f"gpt2_saved --checkpoint distilbert/distilgpt2 {greedy}")
    assert f"sampled={tokenizer.decode(tokens[0, :-7])}\n" in printed


def saved(folder, **options):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 7, "n_positions": 5, "n_embd": 4, "n_head": 2, "n_layer": 2}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **options)
    model = shaken(GPT2LMHeadModel(config)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_word_embeddings": False, "n_inner": 3, "activation_function": "relu"},
        {"layer_norm_epsilon": 0.1},
    ],
)
def test_the_configuration_is_followed(tmp_path, options):
    theirs, tokens = saved(tmp_path, **options), torch.tensor([[1, 6, 0], [2, 2, 5]])
    found = CausalTransformer.from_gpt2(tmp_path)(tokens)
    np.testing.assert_allclose(found, theirs(tokens).logits.detach(), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "llama"}, "model_type must be 'gpt2'"),
        ("config.json", {"scale_attn_weights": False}, "scale_attn_weights must be True"),
        ("config.json", {"activation_function": "mish"}, "activation_function must be one of"),
        ("config.json", {"n_layer": 1}, "unexpected"),
        ("config.json", {"n_embd": "wide"}, "width must be an integer"),
        ("config.json", {"vocab_size": 8}, r"has shape \[8, 4\], not \[7, 4\]"),
        ("config.json", "{", "not valid JSON"),
        ("config.json", None, "config.json: cannot be read"),
        ("model.safetensors", "damaged", "model.safetensors: cannot be read"),
        ("model.safetensors", None, "model.safetensors: cannot be read"),
    ],
)
def test_other_files_are_refused(tmp_path, file, content, message):
    saved(tmp_path)
    path = tmp_path / file
    if isinstance(content, dict):
        content = json.dumps(json.loads(path.read_text()) | content)
    path.unlink()
    if content is not None:
        path.write_text(content)
    with pytest.raises(tl.InputError, match=message):
        CausalTransformer.from_gpt2(tmp_path)
