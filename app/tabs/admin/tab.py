"""The tab as the page has it: a login form, and the hand-over of a checkpoint to Inspect."""

import gradio as gr

from app.openings import Opening
from app.tabs.admin.access import PASSWORD_VARIABLE
from app.tabs.admin.markup import render
from app.tabs.inspect.tab import InspectTab
from app.workbench import Workbench
from engine.errors import InputError

MOUNT = """import(new URL("gammascope/admin.js", document.baseURI))
    .then((admin) => admin.mount(element, trigger))"""


def add_admin_tab(bench: Workbench, inspect: InspectTab) -> None:
    def invited(event: gr.EventData) -> Opening:
        """Anyone can send this event, but only the admin app gives out its links."""
        if (opening := bench.invitations.find(str(event.link).removeprefix("?open="))) is None:
            raise InputError("This link has expired.")
        return opening

    screen = gr.HTML(
        "",
        html_template=render("login", variable=PASSWORD_VARIABLE),
        js_on_load=MOUNT,
        apply_default_css=False,
        elem_id="admin-tab",
    )
    inspect.open_on(screen.select, invited)
