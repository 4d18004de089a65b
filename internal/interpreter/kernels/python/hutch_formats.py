"""The results that E2B adds to IPython's: JSON for containers, a frame's data, a figure's chart.

Libraries are looked for in sys.modules, so that none is loaded for a cell that does not use it.
"""

# The libraries' types are only in the image.
# mypy: allow-subclassing-any

import datetime
import math
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter, JSONFormatter

# A larger result keeps its text, HTML or picture, and goes without the structured form.
MAX_VALUES = 1_000_000


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Converter:
    """Turns values into JSON's own types. It raises ValueError once it has seen too many."""

    def __init__(self, *, strict: bool) -> None:
        self.strict = strict  # raise TypeError for what JSON has no form for, rather than use its text
        self.left = MAX_VALUES

    def convert(self, value: Any) -> Any:
        if value is None or isinstance(value, (str, int)):
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, dict):
            self.spend(len(value))
            return {self.key(key): self.convert(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            self.spend(len(value))
            return [self.convert(item) for item in value]
        return self.convert_scientific(value)

    def convert_scientific(self, value: Any) -> Any:
        if "pandas" in sys.modules and (value is sys.modules["pandas"].NaT or value is sys.modules["pandas"].NA):
            return None
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic"):
            if value.size > self.left:
                raise ValueError("too many values")
            return self.convert((value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist())
        if self.strict:
            raise TypeError(f"{type(value)} has no JSON form")
        return str(value)

    def key(self, key: object) -> str:
        return key.isoformat() if isinstance(key, datetime.date) else str(key)

    def spend(self, count: int) -> None:
        self.left -= count
        if self.left < 0:
            raise ValueError("too many values")


class ContainerFormatter(JSONFormatter):
    def __call__(self, value: Any) -> Any:
        if not isinstance(value, (dict, list)):
            return super().__call__(value)
        try:
            return Converter(strict=True).convert(value)
        except (TypeError, ValueError, RecursionError):
            return None


class FrameFormatter(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_instance(value, "pandas", "DataFrame") or value.size > MAX_VALUES:
            return None
        converter = Converter(strict=False)
        try:
            return {converter.key(name): converter.convert(column.tolist()) for name, column in value.items()}
        except (ValueError, RecursionError):
            return None


class ChartFormatter(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_instance(value, "matplotlib.figure", "Figure"):
            return None
        import hutch_charts

        try:
            return Converter(strict=False).convert(hutch_charts.describe(value, MAX_VALUES))
        except Exception:  # A figure that cannot be read must still be shown.
            return None


def install(display: Any) -> None:
    display.formatters["application/json"] = ContainerFormatter(parent=display)
    display.formatters["e2b/data"] = FrameFormatter(parent=display)
    display.formatters["e2b/chart"] = ChartFormatter(parent=display)
