"""The Admin tab in a browser, against the real `gammascope serve` and real jobs."""

import json
import re
import shutil
import subprocess

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

import assets
from app.page.tabs.admin.routes import Admin, mount_admin
from app.page.tabs.corpus.jobs import Jobs
from engine.runs.jobs import Status
from engine.training.options import TrainOptions
from engine.training.run_folder import RunFolder

PASSWORD = "correct hörse battery"
MARKUP = "<img src=x onerror=throw(1)>"
JOB_MS = 120_000
STARTER = assets.ROOT / "starter"
POST = """([path, method, body]) => fetch(path, {
    method, body: method == "GET" ? null : JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
}).then((response) => response.status)"""


def open_admin(page):
    page.get_by_role("tab", name="Admin").click()
    return page


def log_in(page, password):
    page.get_by_label("Admin password").fill(password)
    page.get_by_role("button", name="Log in").click()


def press(page, name):
    page.locator("#admin").get_by_role("button", name=name, exact=True).click()


def await_state(page, name, state):
    expect(page.locator(f"[data-run='{name}'] .state")).to_have_text(state, timeout=JOB_MS)


def plotted(page):
    """The runs that have a point on the curves."""
    traces = page.evaluate("document.querySelector('[data-figure=curves]').data")
    return {trace["name"] for trace in traces if trace["x"]}


def small_archive(folder):
    """A few of the starter's recordings, and a row whose file is missing."""
    rows = (STARTER / "valid.jsonl").read_text().splitlines()[:4]
    for row in map(json.loads, rows):
        (copy := folder / "calls" / row["audio_filepath"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(STARTER / row["audio_filepath"], copy)
    missing = json.dumps({"audio_filepath": f"{MARKUP}.wav", "text": "ONE"})
    (folder / "calls/train.jsonl").write_text("\n".join([*rows, missing]))
    (folder / "calls/dev.jsonl").write_text(rows[0])
    return shutil.make_archive(folder / "my calls", "zip", folder / "calls")


def test_a_run_goes_from_start_to_inspect_and_outlives_the_server(server, visit, tmp_path):
    server.start(server.home, password=PASSWORD)
    page = open_admin(visit(server.url))
    log_in(page, "wrong")
    expect(page.locator("#login-error")).to_have_text("That is not the password.")
    log_in(page, PASSWORD)
    expect(page.locator("#command")).to_contain_text(f"--train={STARTER}/train.jsonl")
    page.locator("#budget-amount").fill("600")  # so that only Stop makes a checkpoint
    page.get_by_role("button", name="Start", exact=True).dblclick(delay=100)
    await_state(page, "tiny-1", "running")
    expect(page.locator("#run")).to_contain_text("left", timeout=JOB_MS)
    page.wait_for_selector("[data-figure=curves] .scatterlayer path")
    assert plotted(page) == {"tiny-1"}

    page.get_by_label("Upload a corpus archive").set_input_files(small_archive(tmp_path))
    expect(page.get_by_label("Validation corpus")).to_have_value("uploads/my-calls/dev.jsonl")
    page.locator("#budget label", has_text="updates").click()
    page.locator("#budget-amount").fill("2")
    page.locator("[name=name]").fill("second")
    page.context.set_offline(True)
    press(page, "Start")
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    await_state(page, "second", "queued")

    page.evaluate("window.old = true")
    server.stop()
    server.start(server.home, password=PASSWORD)
    page.wait_for_function("!window.old")
    log_in(page, PASSWORD)
    expect(page.get_by_label("Training corpus")).to_have_value("uploads/my-calls/train.jsonl")
    expect(page.locator("#budget-amount")).to_have_value("2")
    expect(page.locator("#budget label:has(:checked)")).to_have_text("updates")
    await_state(page, "tiny-1", "running")
    page.reload()
    press(open_admin(page), "tiny-1")  # The login outlives a reload.
    expect(page.locator("#run h2")).to_have_text("tiny-1")
    press(page, "Stop")
    await_state(page, "tiny-1", "stopped")
    await_state(page, "second", "finished")
    expect(page.locator("[data-figure=attention] image")).to_be_visible()
    expect(page.locator("[data-slot=pane]")).to_contain_text("validation at update")
    page.get_by_label("Plot second").check()
    page.wait_for_function("document.querySelector('[data-figure=curves]').data[0].name === 'second'")
    assert plotted(page) == {"tiny-1", "second"}

    first = RunFolder(server.runs / "tiny-1")
    update = first.validations()[-1].update
    press(page, "Resume")
    expect(page.locator("[data-slot=pane]")).to_contain_text(f"from update {update}.", timeout=JOB_MS)
    press(page, "Open in Inspect")
    page.wait_for_selector("#screen[data-state=ready][aria-busy=false]", timeout=JOB_MS)
    expect(page.locator("#screen [data-slot=title]")).to_contain_text(f"tiny-1/update-{update}")
    assert first.status().state == "running"
    first.request_stop()
    expect(page.locator("#after .rate")).to_be_visible()

    press(open_admin(page), "second")
    press(page, "Data check")
    expect(page.locator("[data-slot=pane]")).to_contain_text(MARKUP)
    for answer, kept in [("Keep", ["second", "tiny-1"]), ("Delete", ["tiny-1"])]:
        page.locator("#delete-run").click()
        page.locator("#admin dialog").get_by_role("button", name=answer).click()
        expect(page.locator("[data-run] button")).to_have_text(kept)
        assert sorted(path.name for path in server.runs.glob("[!.]*")) == kept

    await_state(page, "tiny-1", "stopped")
    with page.expect_event("load"):
        press(page, "Log out")
    page.get_by_role("tab", name="Inspect").click()
    page.wait_for_selector(
        "#screen:is([data-state=empty], [data-state=error])[aria-busy=false]", timeout=JOB_MS
    )
    assert "update-" not in page.locator("#inspect").inner_html()
    expect(page.locator("#reference textarea")).to_have_value("")
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]
    assert not [
        path for path in written if path.is_relative_to(tmp_path / "gammascope") and path.suffix != ".css"
    ]
    for private in (first.log_file, server.runs / ".uploads/my-calls/train.jsonl"):
        assert private.exists()
        assert page.request.get(f"{server.url}gradio_api/file={private}").status == 404


def admin_routes(home):
    """Every method and path under /admin, but the login."""
    mount_admin(whole := FastAPI(), Admin(PASSWORD, home, home), Jobs(home), None)
    *outside, gated = [route for route in whole.routes if route.path.startswith("/admin")]
    assert [route.path for route in outside] == ["/admin/login"]
    routes = iter_route_contexts(gated.routes)
    return [
        (f"admin{route.path}".format(action="delete"), method) for route in routes for method in route.methods
    ]


def test_every_admin_endpoint_refuses_a_visitor(server, visit, tmp_path):
    old = RunFolder(server.runs / "old")
    with old.claim(TrainOptions(train="gone", valid="gone", out=str(old.path))):
        old.set_status(Status("stopped"))
    server.start(server.home, password="")
    page = open_admin(visit(server.url))
    expect(page.locator("#login")).to_be_visible()
    assert str(server.runs) not in page.content()

    def files():
        return {path: path.stat().st_mtime_ns for path in server.runs.rglob("*")}

    # Each would start, resume or delete something if it were let through.
    form = {"train": "starter/train.jsonl", "valid": "starter/valid.jsonl", "budget": 1, "unit": "updates"}
    before, routes = files(), admin_routes(tmp_path)
    assert {("admin/start", "POST"), ("admin/upload", "POST")} < set(routes)
    for path, method in routes:
        for body in (form, {"name": "old", "update": 1}):
            assert page.evaluate(POST, [path, method, body]) == 401, path

    assert files() == before
    children = subprocess.run(["pgrep", "-P", str(server.process.pid)], capture_output=True, check=False)
    assert not children.stdout

    log_in(page, re.search(r"Admin password: (\S+)", server.printed)[1])
    await_state(page, "old", "stopped")
    assert page.evaluate(POST, ["admin/preview", "POST", form]) == 200
    press(page, "Open in Corpus")
    expect(page.get_by_label("On the server")).to_have_value("starter/valid.jsonl")
    page.get_by_role("tab", name="Admin").click()
    with page.expect_event("load"):
        press(page, "Log out")
    open_admin(page)
    expect(page.locator("#login")).to_be_visible()
    assert page.evaluate(POST, ["admin/preview", "POST", form]) == 401


def test_each_encoder_offers_its_own_presets(server, visit):
    server.start(server.home, password=PASSWORD)
    page = open_admin(visit(server.url))
    log_in(page, PASSWORD)
    presets = page.get_by_role("radiogroup", name="Preset").locator("label:visible")
    expect(presets).to_have_text(["tiny", "mini", "small", "medium", "large"])
    presets.get_by_role("radio", name="large").check()
    page.get_by_role("radio", name="conformer").check()
    expect(presets).to_have_text(["tiny", "paper"])
    expect(presets.get_by_role("radio", checked=True)).to_have_value("tiny")
    presets.get_by_role("radio", name="paper").check()
    page.locator("#admin").get_by_text("More settings").click()
    page.get_by_label("Decoder layers").fill("1")
    expect(page.locator("#command")).to_contain_text(
        re.compile(r"encoder=conformer.*preset=paper.*decoder-layers=1", re.DOTALL)
    )
    page.reload()
    open_admin(page)
    expect(presets.get_by_role("radio", checked=True)).to_have_value("paper")
