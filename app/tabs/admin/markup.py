"""HTML from templates, which escape every value put into them."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def _duration(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters |= {"duration": _duration, "percent": "{:.1%}".format, "grouped": "{:,}".format}


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)
