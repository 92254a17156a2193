"""The web server: the page, its static files, and the routes behind its player and downloads."""

import os
import socket
import sys
from importlib.resources import files
from typing import NoReturn

import gradio as gr
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from gradio import processing_utils, routes

from app import limits
from app.folders import DEFAULT_RUNS
from app.page import STATIC, THEME, build_page
from app.tabs.admin.routes import Admin, mount_admin
from app.tabs.corpus.jobs import Jobs
from app.tabs.corpus.routes import corpus_routes
from app.tabs.inspect.routes import visitor_routes
from app.workbench import Workbench
from engine.errors import InputError

STYLES = ("screen", "result", "corpus", "admin")


def create_app(bench: Workbench, admin: Admin | None = None) -> FastAPI:
    # Gradio would download or relay any public URL given in place of a file, and has no switch for that.
    processing_utils.async_ssrf_protected_download = routes.secure_url_stream_response = _refuse_url
    # With monitoring off, it would still summarise its last 10,000 events in pandas after each one.
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", str(sys.maxsize))
    app = FastAPI(openapi_url=None)  # The generated API pages load their scripts from a CDN.
    app.include_router(visitor_routes(bench))
    jobs = Jobs((admin.runs if admin else DEFAULT_RUNS) / ".corpus-jobs", bench.device)
    app.include_router(corpus_routes(jobs))
    app.get("/gammascope/plotly.js")(_plotly_script)
    app.mount("/gammascope", StaticFiles(directory=STATIC))
    if admin:
        mount_admin(app, admin, bench)
    return gr.mount_gradio_app(
        app,
        build_page(bench, jobs, admin),
        "/",
        theme=THEME,
        css_paths=[STATIC / "page.css"],
        head="".join(f'<link rel="stylesheet" href="gammascope/{name}.css">' for name in STYLES),
        favicon_path=str(STATIC / "icon.svg"),
        max_file_size=limits.UPLOAD_BYTES,
        footer_links=[],
        show_error=False,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
    )


def serve(bench: Workbench, admin: Admin, host: str, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free one."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from error
    config = uvicorn.Config(create_app(bench, admin), log_level="warning", timeout_graceful_shutdown=1)
    shown = f"[{host}]" if ":" in host else host
    print(f"Gammascope is at http://{shown}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    try:
        uvicorn.Server(config).run([listener])
    finally:
        for visitor in bench.visitors.values():
            visitor.supersede(visitor.ticket + 1)  # Python waits for their threads before it exits.


def _plotly_script() -> FileResponse:
    """The release that matches the Python package, where Gradio's own is older and sends no clicks."""
    script = files("plotly") / "package_data" / "plotly.min.js"
    return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})


async def _refuse_url(*_: object, **__: object) -> NoReturn:
    raise HTTPException(403, "This server does not fetch URLs; upload the file.")
