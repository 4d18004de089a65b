"""From a CSV file to a chart: python chart.py [OUTPUT.png]"""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Result, Sandbox

# An agent would get these cells from a model. The second uses the variables of the first.
SUMMARISE = """
import pandas as pd
totals = pd.read_csv("sales.csv").groupby("region", as_index=False)["revenue"].sum()
totals
"""
PLOT = 'totals.plot.bar(x="region", y="revenue", title="Revenue by region", rot=0);'


def run(sandbox: Sandbox, code: str) -> Result:
    execution = sandbox.run_code(code)
    if execution.error:
        sys.exit(execution.error.traceback)
    return execution.results[0]


def main(output: str = "chart.png") -> None:
    with Sandbox.create() as sandbox:
        sandbox.files.write("sales.csv", Path(__file__).with_name("sales.csv").read_bytes())
        print(run(sandbox, SUMMARISE).data)
        figure = run(sandbox, PLOT)

    assert figure.png and figure.chart
    # The chart holds the plotted values, for a page that draws its own.
    for bar in figure.chart.elements:
        print(f"{bar.label}: {bar.value}")
    Path(output).write_bytes(base64.b64decode(figure.png))
    print(f"Saved {output}")


if __name__ == "__main__":
    main(*sys.argv[1:])
