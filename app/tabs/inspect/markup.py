"""This tab's templates, and the filters that they use."""

from app.markup import renderer
from app.tabs.inspect.verdict import RATE_NAMES, count, rate


def _clock(time_s: float) -> str:
    return f"{time_s:.1f} s" if time_s < 60 else f"{time_s // 60:.0f} min {time_s % 60 // 1:.0f} s"


render = renderer(__package__, clock=_clock, rate=rate, counted=count, rate_name=RATE_NAMES.get)
