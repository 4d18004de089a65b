"""Does ahead of time, in the template, what the first plot of every sandbox would."""

import gc
import io
import ssl  # noqa: F401 (every copy reseeds it)

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython


def run() -> None:
    formatter = get_ipython().display_formatter
    frame = pd.read_csv(io.StringIO("day,name,value\n2020-01-01,a,1.5\n2020-01-02,b,2\n"), parse_dates=["day"])
    formatter.format(frame.groupby("name")["value"].sum().reset_index().describe())
    for kind in ("line", "bar"):
        formatter.format(frame.plot(x="name", y="value", kind=kind, title="title").figure)
    plt.close("all")
    # A collection that never visits these objects is quicker, and touches fewer of a restored guest's pages.
    gc.collect()
    gc.freeze()
