"""A report as one HTML page, with its plots as inline SVG and no script."""

import math
from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from gateway.tuning.reports import Report

PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

_MOST_TICKS = 7


class Axis:
    """Maps values to pixels between round limits that hold them all."""

    def __init__(self, values: Iterable[float], start: float, end: float) -> None:
        values = list(values)
        rough = (max(values) - min(values) or 1) / (_MOST_TICKS - 1)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(min(values) / step)
        last = max(first + 1, math.ceil(max(values) / step))
        self.ticks: list[float] = [round(step * i, 6) for i in range(first, last + 1)]
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def render_report(report: Report) -> str:
    return _template().render(report=report, Axis=Axis, page_policy=PAGE_POLICY)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gateway.tuning"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
