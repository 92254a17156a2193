"""HTML from templates, which escape every value put into them."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.tabs.inspect.verdict import RATE_NAMES, count, rate


def _clock(time_s: float) -> str:
    return f"{time_s:.1f} s" if time_s < 60 else f"{time_s // 60:.0f} min {time_s % 60 // 1:.0f} s"


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters |= {"clock": _clock, "rate": rate, "counted": count, "rate_name": RATE_NAMES.get}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)
