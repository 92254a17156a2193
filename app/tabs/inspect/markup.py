"""This tab's templates, and the filters that they use."""

from app.markup import renderer
from app.tabs.inspect.verdict import rate
from app.wording import count
from engine.analysis.scoring import RATE_NAMES

render = renderer(__package__, rate=rate, counted=count, rate_name=RATE_NAMES.get)
