"""The engine's refusals, shown as the page's notices."""

import html
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import gradio as gr

from engine.errors import InputError

T = TypeVar("T")


def explaining(handler: Callable[..., T]) -> Callable[..., T]:
    @wraps(handler)
    def explained(*arguments: Any) -> T:
        try:
            return handler(*arguments)
        except InputError as error:
            # Gradio shows the message as HTML.
            raise gr.Error(html.escape(str(error)), print_exception=False) from error

    return explained
