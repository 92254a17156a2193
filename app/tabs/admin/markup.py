"""This tab's templates, and the filters that they use."""

from app.markup import renderer


def _duration(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


render = renderer(__package__, duration=_duration, percent="{:.1%}".format, grouped="{:,}".format)
