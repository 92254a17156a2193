"""Folders as fine-tuning leaves them, and models that cannot be had."""

import json
import logging
import shutil
import socket

import huggingface_hub
import pytest
import torch
import transformers
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from engine import InputError, Recognizer
from engine.models.finding import find_model
from engine.models.loading import choose_device, load_model
from engine.models.source import Source
from engine.models.whisper.languages import own_language

TINY = "openai/whisper-tiny"


def copy(folder, *files):
    source = Source.open(TINY)
    for file in files:
        shutil.copyfile(source.fetch(file), folder / file)
    return folder


@pytest.fixture
def miniature(tmp_path):
    """128 mel bins, sharded half-precision weights, an untied output and only the slow tokenizer's files."""
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        num_mel_bins=128,
        d_model=16,
        init_std=0.3,
        tie_word_embeddings=False,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    model = transformers.WhisperForConditionalGeneration(config).half().eval()
    model.save_pretrained(tmp_path, max_shard_size="1MB")
    return model.float(), copy(tmp_path, "vocab.json", "added_tokens.json")


@torch.inference_mode()
def test_an_unusual_fine_tune_gives_the_same_logits(miniature):
    theirs, folder = miniature
    waveform, tokens = torch.randn(8000) / 10, torch.tensor([[50258, 50259, 400, 7]])
    features = transformers.WhisperFeatureExtractor(128)(
        waveform.numpy(), sampling_rate=16_000, return_tensors="pt"
    )
    ours = load_model(Source.open(str(folder)), "cpu")
    encoding = ours.encode([waveform])
    logits = ours.decoder.logits(
        ours.decoder(tokens, ours.decoder.remember(encoding.frames, encoding.visible))
    )
    torch.testing.assert_close(logits, theirs(**features, decoder_input_ids=tokens).logits, atol=1e-3, rtol=0)
    assert ours.tokenizer.pieces([50258, 400, 50257]) == ["", " And", ""]
    assert ours.languages[:2] == ("en", "zh")


@pytest.mark.parametrize("lacks", [(), ("has_native_bfloat16",), ("has_int8",)], ids=str)
def test_half_precision_weights_speed_up_as_their_copy_in_float32_does(miniature, monkeypatch, lacks):
    for name in lacks:
        monkeypatch.setattr(f"engine.models.precision.{name}", lambda: False)
    source, waveform = Source.open(str(miniature[1])), torch.randn(8000) / 10
    direct, widened = load_model(source, "cpu", exact=False), load_model(source, "cpu")
    widened.speed_up()
    with torch.inference_mode():
        assert direct.encode([waveform]).frames.equal(widened.encode([waveform]).frames)
    weights = zip(direct.decoder.state_dict().values(), widened.decoder.state_dict().values(), strict=True)
    assert all(ours.dtype == theirs.dtype and ours.equal(theirs) for ours, theirs in weights)


@pytest.mark.parametrize("files", [("tokenizer.json",), ("merges.txt",), ()], ids=str)
def test_text_is_encoded_with_whichever_tokenizer_files_there_are(miniature, files):
    tokenizer = load_model(Source.open(str(copy(miniature[1], *files))), "cpu").tokenizer
    text = " Mr. Müller's 12 caf\u00e9s, 你好 the thing"
    for each in (text, "<|en|><|0.00|><|endoftext|>"):
        assert "".join(tokenizer.pieces(tokenizer.encode(each))) == each
        assert max(tokenizer.encode(each)) < 50257
    if files:
        theirs = transformers.AutoTokenizer.from_pretrained(TINY)
        assert tokenizer.encode(text) == theirs.encode(text, add_special_tokens=False)


def test_a_model_that_lists_no_heads_finds_those_that_follow_the_speech(tmp_path, whisper_tiny):
    copy(tmp_path, "config.json", "tokenizer.json", "model.safetensors")
    found = Recognizer.load(tmp_path, "cpu").model.alignment_heads
    assert len(set(found) & set(whisper_tiny.model.alignment_heads)) >= 2
    assert len(found) <= 10


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model-00001-of-*", b"cut short", "weights .* are damaged"),
        ("config.json", b"{", "config.json .* is not a valid JSON"),
        ("config.json", json.dumps({"model_type": "whisper"}).encode(), "does not give"),
        ("config.json", b"", "config.json that is empty"),
        ("config.json", b"{}", "config.json that is empty"),
        ("config.json", b'{"model_type": "wav2vec2"}', "is a wav2vec2 model, and only Whisper, Conformer"),
        ("added_tokens.json", b"{}", "tokenizer .* is not Whisper's"),
    ],
)
def test_a_damaged_folder_gives_one_sentence(miniature, file, content, cause):
    _, folder = miniature
    next(folder.glob(file)).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Recognizer.load(folder)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model.bin": "", "config.json": '{"lang_ids": [1]}', "vocabulary.txt": ""}, "CTranslate2"),
        ({"model.bin": "", "config.json": '{"model_type": "whisper"}'}, "CTranslate2"),
        ({"ggml-small.bin": ""}, "whisper.cpp"),
        ({"adapter_config.json": "{}", "adapter_model.safetensors": ""}, "merge it"),
        ({"config.json": '{"model_type": "whisper"}'}, "has no model.safetensors"),
        ({"epoch-3.pt": "", "config.json": ""}, "has no tokens.txt"),
        ({"notes.txt": ""}, "no Whisper's config.json, Conformer's train.yaml or Zipformer's"),
    ],
)
def test_another_layout_is_called_by_its_name(files, cause, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        Recognizer.load(tmp_path)


def test_openais_own_checkpoint_is_called_by_its_name_wherever_it_lies(miniature):
    _, folder = miniature
    (folder / "alone").mkdir()
    (folder / "tokens.txt").touch()
    for place in (folder, folder / "alone"):
        torch.save({"dims": {"n_mels": 80, "n_audio_ctx": 1500}, "model_state_dict": {}}, place / "small.pt")
    for name in ("small.pt", "alone/small.pt", "alone"):
        with pytest.raises(InputError, match="checkpoint of OpenAI's whisper package"):
            Recognizer.load(folder / name)


def forcing(token):
    return {"forced_decoder_ids": [[1, token], [2, 50359]]}


@pytest.mark.parametrize(
    ("config", "generation", "language"),
    [
        (forcing(50259), forcing(None), None),
        (forcing(50259), {}, None),
        (forcing(50259), forcing(50259) | {"_from_model_config": True}, None),
        (forcing(50259), forcing(None) | {"language": "Hindi"}, "hi"),
        ({}, {"language": "<|en|>"}, "en"),
        ({}, {"language": "hi"}, "hi"),
        ({}, {"language": "klingon"}, None),
        ({}, forcing(50259), "en"),
        (forcing(50259), forcing(50276), "hi"),
        (forcing(50276), {}, "hi"),
    ],
)
def test_a_language_is_the_models_own_only_if_someone_chose_it(config, generation, language):
    assert own_language(config, generation, {"en": 50259, "hi": 50276}) == language


def test_every_name_that_transformers_takes_is_known():
    tokens = dict.fromkeys(TO_LANGUAGE_CODE.values(), 0)
    assert {
        name: own_language({}, {"language": name}, tokens) for name in TO_LANGUAGE_CODE
    } == TO_LANGUAGE_CODE


def test_a_fine_tune_has_its_own_language_and_a_stock_model_has_none(miniature, whisper_tiny):
    _, folder = miniature
    (folder / "generation_config.json").write_text('{"language": "telugu"}')
    assert load_model(Source.open(str(folder)), "cpu").own_language == "te"
    assert whisper_tiny.model.own_language is None


def test_a_gpu_that_cannot_run_a_kernel_is_passed_over_with_the_reason(monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with caplog.at_level(logging.WARNING):
        assert choose_device(None) == torch.device("cpu")
    assert "no kernel image is available for execution on the device)." in caplog.text
    with pytest.raises(InputError, match=r"^The device cuda is not available.*no kernel image.*try cpu\.$"):
        choose_device("cuda")


def test_offline_a_cached_model_loads_and_another_is_refused(whisper_tiny, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert Recognizer.load(TINY, exact=True).num_layers == 4
    with pytest.raises(InputError, match=r"^The model nobody/nothing .* could not be downloaded\.$"):
        Recognizer.load("nobody/nothing")
    for typed, meant in (("whisper-base", "openai/whisper-base"), ("zipformer-digit", "zipformer-digits")):
        with pytest.raises(InputError, match=rf"did you mean {meant}\?"):
            Recognizer.load(typed)


def test_the_hub_is_asked_about_an_openai_model_only_while_a_file_is_missing(tmp_path, monkeypatch):
    repository = tmp_path / "models--openai--whisper-tiny"
    (snapshot := repository / "snapshots" / "abc").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("engine.models.download.look_up", lambda name: ((), "newest"))
    for file in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
        assert find_model(TINY).revision == "newest"
        (snapshot / file).touch()
    assert find_model(TINY).folder == snapshot


def test_a_hub_that_does_not_answer_costs_one_short_wait(whisper_tiny, monkeypatch):
    monkeypatch.setattr("engine.models.download.HUB_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hub = huggingface_hub.HfApi(endpoint=f"http://127.0.0.1:{mute.getsockname()[1]}")
        monkeypatch.setattr(huggingface_hub, "model_info", hub.model_info)
        source = Source.open(TINY)
    assert (source.folder / "model.safetensors").is_file()


def test_a_missing_folder_or_device_gives_one_sentence(tmp_path):
    with pytest.raises(InputError, match="neither a folder nor"):
        Recognizer.load(tmp_path / "absent")
    with pytest.raises(InputError, match="device cuda:99 is not available"):
        Recognizer.load(TINY, "cuda:99")
