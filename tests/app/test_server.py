"""What the server refuses and what it keeps, without a browser."""

import gc
import json
import re
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from app import limits
from app.cache import Cache
from app.openings import EXAMPLES
from app.visitors import SupersededError, Visitor
from app.workbench import Order, Take, Workbench
from engine import InputError, Options

CLIP = EXAMPLES / "healthy.mp3"


@pytest.fixture(scope="module")
def url(serve):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "UPLOAD_BYTES", 1000)
        return serve(["openai/whisper-tiny"])[0]


def call(url, elem_id, event, values, event_data=None):
    """Fire an event as the page does, with some controls' values changed. Gives the server's last message."""
    config = httpx2.get(f"{url}config").json()
    props = {each["id"]: each["props"] for each in config["components"]}
    handler = next(
        each
        for each in config["dependencies"]
        if any(name == event and props[target].get("elem_id") == elem_id for target, name in each["targets"])
    )
    data = [values.get(props[each].get("elem_id"), props[each].get("value")) for each in handler["inputs"]]
    body = {"fn_index": handler["id"], "data": data, "event_data": event_data, "session_hash": "visitor"}
    httpx2.post(f"{url}gradio_api/queue/join", json=body).raise_for_status()
    lines = httpx2.get(f"{url}gradio_api/queue/data?session_hash=visitor", timeout=60).text.splitlines()
    return next(json.loads(line[5:]) for line in lines if "process_completed" in line)


def test_only_offered_models_load(url, tmp_path):
    message = call(url, None, "submit", {"model": str(tmp_path)}, {"ticket": 1})
    assert "does not offer the model" in json.dumps(message)


def test_a_path_is_not_an_upload(url, tmp_path):
    (private := tmp_path / "private.mp3").write_bytes(CLIP.read_bytes())
    file = {"path": str(private), "meta": {"_type": "gradio.FileData"}}
    assert not call(url, "upload", "upload", {"upload": file})["success"]
    assert httpx2.get(f"{url}gradio_api/file={private}").status_code == 403


def test_urls_are_not_fetched(url, capfd):
    own = f"{url}gammascope/icon.svg"
    assert "does not fetch URLs" in httpx2.get(f"{url}gradio_api/file={own}").text
    file = {"path": own, "meta": {"_type": "gradio.FileData"}}
    assert not call(url, "upload", "upload", {"upload": file})["success"]
    assert "does not fetch URLs" in capfd.readouterr().err


def test_uploads_are_limited(url):
    statuses = [
        httpx2.post(f"{url}gradio_api/upload", files={"files": bytes(n)}).status_code for n in (9, 1001)
    ]
    assert statuses == [200, 413]


def test_an_unknown_visitor_has_no_audio(url):
    assert httpx2.get(f"{url}visitor/nobody/audio").status_code == 404


def test_the_command_serves_before_any_model_loads_and_stops_on_interrupt(tmp_path):
    command = [sys.executable, "-m", "app.cli", "--port", "0", "--model", str(tmp_path), "--only"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            page = httpx2.get(address, timeout=60).text
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 130
        finally:
            server.kill()
    assert tmp_path.name in page
    assert "whisper-base" not in page


def test_an_evicted_model_is_freed_with_its_encoder_output(monkeypatch, data):
    monkeypatch.setattr(limits, "MODELS", 1)
    first, second = data / "zipformer" / "digits", data / "zipformer" / "digits" / "pretrained.pt"
    bench = Workbench([], "cpu")
    with Visitor().turn(1, "") as turn:
        bench.transcript(Order(Take.of(CLIP, None), str(first), Options(search="ctc")), turn)
        model = weakref.ref(bench.recognizer(str(first), turn).model)
        bench.recognizer(str(second), turn)
    gc.collect()
    assert model() is None


def test_an_expired_upload_is_named(tmp_path):
    with pytest.raises(InputError, match=r"call\.wav is no longer on the server"):
        Take.of(tmp_path / "call.wav", None)


def test_the_cache_drops_the_least_recently_used_and_keeps_a_giant_alone():
    cache = Cache(5, 60, len)
    for key in ("aa", "bb", "aa", "cc"):
        cache.get(key, key.upper)
    assert sorted(cache.values()) == ["AA", "CC"]
    cache.get("giant", lambda: "x" * 9)
    assert cache.values() == ["x" * 9]


def test_the_cache_makes_a_value_once_for_all_who_wait():
    cache, made, waited = Cache(5, 60), [], threading.Event()

    def make():
        made.append(waited.wait(10))
        return "value"

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cache.get("key", make, waited.set), range(4))) == {"value"}
    assert made == [True]


def test_a_request_that_arrives_late_does_not_run():
    visitor = Visitor()
    visitor.supersede(2)
    with pytest.raises(SupersededError), visitor.turn(1, "model"):
        pytest.fail("it ran")


def test_a_download_outlives_a_slider_but_not_a_change_of_model():
    visitor = Visitor()
    with visitor.turn(1, "large") as turn:
        visitor.supersede(2, "large")
        turn.report_download("weights", 1, 4)
        assert visitor.activity.fraction == 0.25
        visitor.supersede(3, "tiny")
        with pytest.raises(SupersededError):
            turn.report_download("weights", 2, 4)
