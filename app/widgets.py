"""What the tabs' Gradio controls and events have in common."""

import html
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

import gradio as gr

from app.wording import model_label
from engine.errors import InputError

T = TypeVar("T")

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "trigger_mode": "multiple"}


def model_choices(models: Sequence[str]) -> list[tuple[str, str]]:
    return [(model_label(model), model) for model in models]


def explaining(handler: Callable[..., T]) -> Callable[..., T]:
    """The handler, with an `InputError` shown as a notice."""

    @wraps(handler)
    def explained(*arguments: Any) -> T:
        try:
            return handler(*arguments)
        except InputError as error:
            # Gradio shows the message as HTML.
            raise gr.Error(html.escape(str(error)), print_exception=False) from error

    return explained
