"""Fetching and falling back, against a hub on loopback and with the engine left out."""

import hashlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import platformdirs
import pytest
from huggingface_hub import constants

from unfray import chat_model
from unfray.errors import ConfigError, ModelError
from unfray.models import embedded
from unfray.models.embedded import Engine, downloaded, is_embedded, serve
from unfray.models.embedded.weights import fetch
from unfray.testing import FakeProvider

QWEN = "Qwen/Qwen3-1.7B-GGUF"
SMOL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GRANITE = "ibm-granite/granite-3.3-2b-instruct"
QWEN_FILE = f"/{QWEN}/resolve/main/Qwen3-1.7B-Q8_0.gguf"
QWEN_BYTES = b"GGUF" + bytes(range(256)) * 8_000


def checkpoint(**config):
    """A tiny Llama checkpoint, in which each row of the query weights holds its own number."""
    rows = np.repeat(np.arange(8, dtype=np.float32), 32).reshape(8, 32)
    data = (rows.view(np.uint32) >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [8, 32], "data_offsets": [0, len(data)]}
    index = json.dumps({"__metadata__": {}, "model.layers.0.self_attn.q_proj.weight": entry}).encode()
    sizes = "num_hidden_layers max_position_embeddings hidden_size intermediate_size num_attention_heads"
    others = "num_key_value_heads rms_norm_eps rope_theta bos_token_id eos_token_id"
    model = {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    return {
        "config.json": json.dumps(dict.fromkeys(f"{sizes} {others}".split(), 2) | config).encode(),
        "tokenizer.json": json.dumps({"model": model, "added_tokens": []}).encode(),
        "tokenizer_config.json": b'{"chat_template": "template"}',
        "model.safetensors": len(index).to_bytes(8, "little") + index + data,
    }


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(send_body=False)

    def do_GET(self):
        self.answer(send_body=True)

    def answer(self, send_body):
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        hub.requests.append((self.command, self.path, start))
        hub.headers.update(self.headers)
        if self.path not in hub.files or (hub.cut_at and start):
            return self.send_error(403)
        data = hub.files[self.path]
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hub.etag or hashlib.sha256(data).hexdigest()}"')
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        return self.wfile.write(data[start : hub.cut_at] if send_body else b"")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {f"/{SMOL}/resolve/main/{name}": data for name, data in checkpoint().items()}
        server.files[QWEN_FILE] = QWEN_BYTES
        server.requests, server.headers, server.cut_at, server.etag = [], {}, None, None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1_000)
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda app: tmp_path / app)
    return tmp_path / "unfray" / "models"


@pytest.fixture(autouse=True)
def engines(monkeypatch):
    """The process's engines, which load anything that starts as a GGUF file does."""

    def start(path, name, window):
        if not path.read_bytes().startswith(b"GGUF"):
            raise ModelError(f"Could not load {path}")
        return Engine("http://127.0.0.1/v1", "secret", name, window or 8192, native_tools=False)

    monkeypatch.setattr(embedded, "start", start)
    monkeypatch.setattr(embedded, "_engines", {})
    return embedded._engines


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")


def test_the_default_is_qwen_and_its_size_is_told_first(cache, caplog, capsys):
    assert downloaded() is None
    assert serve().name == QWEN
    assert downloaded().read_bytes() == QWEN_BYTES
    assert files_in(cache) == ["Qwen3-1.7B.gguf"]
    assert [message for message in caplog.messages if f"Downloading {QWEN} (2 MB)" in message]
    assert capsys.readouterr().out == ""


def test_the_hub_is_asked_only_for_the_file_and_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    serve()
    assert hub.requests == [("HEAD", QWEN_FILE, 0), ("GET", QWEN_FILE, 0)]
    assert "hf_made_up" not in str(hub.headers)


@pytest.mark.parametrize("qwen", [None, b"will not load"])
def test_without_qwen_smollm_is_converted_and_later_runs_need_no_network(hub, cache, engines, caplog, qwen):
    hub.files.pop(QWEN_FILE)
    hub.files.update({QWEN_FILE: qwen} if qwen else {})
    assert serve().name == SMOL
    assert sum("small and mainly English" in message for message in caplog.messages) == 1
    assert set(files_in(cache)) - {"Qwen3-1.7B.gguf"} == {"SmolLM2-1.7B-Instruct.gguf"}

    engines.clear()
    hub.requests.clear()
    assert serve().name == SMOL
    assert hub.requests == []


@pytest.fixture
def granite(hub):
    multipliers = dict.fromkeys(["attention_multiplier", "embedding_multiplier", "residual_multiplier"], 0.5)
    files = checkpoint(model_type="granite", logits_scaling=8.0, **multipliers)
    added = [{"id": 3, "content": "<|end_of_role|>"}, {"id": 4, "content": "<|tool_call|>"}]
    files["tokenizer.json"] = json.dumps(json.loads(files["tokenizer.json"]) | {"added_tokens": added}).encode()
    shard = files.pop("model.safetensors")
    files["model-00001-of-00002.safetensors"] = shard
    files["model-00002-of-00002.safetensors"] = shard.replace(b"q_proj", b"v_proj")
    hub.files.update({f"/{GRANITE}/resolve/main/{name}": data for name, data in files.items()})


@pytest.mark.usefixtures("granite")
def test_granite_is_converted_from_its_shards_with_its_call_token_as_text():
    file = gguf.GGUFReader(fetch(GRANITE))
    fields = {name: field.contents() for name, field in file.fields.items()}
    assert [tensor.name for tensor in file.tensors] == ["blk.0.attn_q.weight", "blk.0.attn_v.weight"]
    assert (fields["granite.logit_scale"], fields["tokenizer.ggml.pre"]) == (8, "refact")
    assert fields["tokenizer.ggml.token_type"][3:] == [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]
    assert "message.tool_calls" in fields["tokenizer.chat_template"]


@pytest.mark.usefixtures("granite")
def test_without_qwen_one_line_names_a_model_for_chinese_which_is_then_the_default(hub, engines, caplog):
    hub.files.pop(QWEN_FILE)
    serve()
    assert sum("中文" in line and f"UNFRAY_MODEL={GRANITE}" in line for line in caplog.messages) == 1
    serve(GRANITE)
    engines.clear()
    assert serve().name == GRANITE


@pytest.mark.parametrize(
    "way",
    [
        "from unfray.cli import main; sys.argv[1:] = ['ask', '你好']; main()",
        "from unfray.cli import main; sys.argv[1:] = ['chat']; main()",
        "from unfray import create_agent; print(create_agent().invoke('你好')['messages'][-1].content)",
    ],
    ids=["ask", "chat", "invoke"],
)
@pytest.mark.slow
def test_the_line_about_chinese_reaches_the_user_on_every_way_in(hub, monkeypatch, way):
    hub.files.pop(QWEN_FILE)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    with FakeProvider(["Hello."]) as provider:
        engine = f"lambda path, name, window: embedded.Engine('{provider.base_url}', 'secret', name, 8192, False)"
        program = f"import sys; from unfray.models import embedded; embedded.start = {engine}; {way}"
        ran = subprocess.run([sys.executable, "-c", program], input="你好\n", capture_output=True, encoding="utf-8")
    assert "Hello." in ran.stdout
    assert sum("中文" in line and f"UNFRAY_MODEL={GRANITE}" in line for line in ran.stderr.splitlines()) == 1


def test_each_model_samples_as_its_makers_advise_unless_told_otherwise():
    qwen = chat_model(QWEN)
    assert (qwen.temperature, qwen.extra_body) == (
        0.7,
        {"top_p": 0.8, "top_k": 20, "min_p": 0, "presence_penalty": 1.5},
    )
    own = chat_model(SMOL, temperature=1, top_p=0.5, extra_body={"min_p": 0.1})
    assert (own.temperature, own.top_p, own.extra_body) == (1, 0.5, {"min_p": 0.1})


def test_conversion_pairs_the_rotary_rows_of_each_head():
    (tensor,) = gguf.GGUFReader(fetch(SMOL)).tensors
    assert tensor.name == "blk.0.attn_q.weight"
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_a_checkpoint_in_the_users_hub_cache_is_used_and_kept(hub, tmp_path):
    repo = tmp_path / "hub" / f"models--{SMOL.replace('/', '--')}"
    snapshot = repo / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(snapshot.name)
    for name, data in checkpoint().items():
        (snapshot / name).write_bytes(data)
    serve(SMOL)
    assert hub.requests == []
    assert files_in(snapshot) == sorted(checkpoint())


@pytest.mark.slow
def test_a_download_that_is_cut_off_is_not_used_and_is_resumed(hub, cache):
    hub.cut_at = 1_000_000
    with pytest.raises(ModelError, match=r"stopped after 1 MB.*resume"):
        serve()
    assert downloaded() is None

    hub.cut_at = None
    assert serve().name == QWEN
    assert hub.requests[-1] == ("GET", QWEN_FILE, 1_000_000)
    assert downloaded().read_bytes() == QWEN_BYTES
    assert files_in(cache) == ["Qwen3-1.7B.gguf"]


@pytest.mark.slow
def test_a_file_that_changed_since_the_cut_is_fetched_afresh(hub):
    hub.cut_at = 1_000_000
    with pytest.raises(ModelError):
        serve()
    hub.cut_at, hub.files[QWEN_FILE] = None, b"GGUF, revised"
    assert fetch(QWEN).read_bytes() == b"GGUF, revised"


def test_a_damaged_download_is_thrown_away(hub, cache):
    hub.etag = "0" * 64
    with pytest.raises(ModelError, match="damaged"):
        serve(QWEN)
    assert files_in(cache) == []


def test_a_conversion_that_is_cut_off_is_redone_without_downloading_again(hub, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf.GGUFWriter, "write_tensors_to_file", interrupt)
        serve(SMOL)
    assert downloaded() is None

    hub.requests.clear()
    serve(SMOL)
    assert {method for method, _, _ in hub.requests} == {"HEAD"}
    assert files_in(cache) == ["SmolLM2-1.7B-Instruct.gguf"]


def test_fetches_at_the_same_time_download_once(hub):
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda name: fetch(name).read_bytes(), [QWEN] * 4)) == {QWEN_BYTES}
    assert hub.requests.count(("GET", QWEN_FILE, 0)) == 1


def test_there_is_one_engine_for_each_name_and_window():
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(serve, [None, None, QWEN])
    assert all(other is first for other in others)
    assert serve(window=2048).window == 2048
    assert "secret" not in repr(first)


def test_with_no_model_to_be_had_the_error_is_one_line_of_advice(hub):
    hub.files.clear()
    with pytest.raises(ModelError, match=r"\A[^\n]*HTTP 403[^\n]*HF_ENDPOINT[^\n]*\Z"):
        serve()


def test_an_unusable_cache_folder_is_named(cache):
    cache.parent.touch()
    with pytest.raises(ModelError, match=r"models .*writable"):
        serve()


@pytest.mark.parametrize(("name", "advice"), [("missing.gguf", "no model file"), ("gpt-4o", "Name a .gguf")])
def test_a_name_that_cannot_run_is_refused(hub, name, advice):
    with pytest.raises(ConfigError, match=advice):
        serve(name)
    assert hub.requests == []


def test_embedded_names_are_told_from_hosted_ones():
    assert all(map(is_embedded, ["~/models/Mine.GGUF", QWEN, "HuggingFaceTB/SmolLM2-135M-Instruct"]))
    assert not any(map(is_embedded, ["qwen-plus", "Qwen/Qwen2.5-72B-Instruct"]))
