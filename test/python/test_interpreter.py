import asyncio
import base64

import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox, TimeoutException


@pytest.fixture(scope="module")
def shared():
    with Sandbox.create(timeout=600, request_timeout=600) as sandbox:
        sandbox.run_code("import matplotlib.pyplot as plt, numpy as np, pandas as pd\nfrom IPython.display import *")
        yield sandbox


@pytest.fixture
def run(shared):
    """Runs a cell that must succeed."""

    def run_cell(code, **options):
        execution = shared.run_code(code, **options)
        assert execution.error is None, execution.error.traceback
        return execution

    return run_cell


@pytest.fixture
def draw(run):
    """Runs a cell that draws one figure, and returns its chart."""

    def chart_of(code):
        (result,) = run(code + "\nplt.show()").results
        assert base64.b64decode(result.png).startswith(b"\x89PNG")
        return result.chart

    return chart_of


def test_the_libraries_work(run):
    code = """
import io, openpyxl, requests, scipy.linalg
from sklearn.linear_model import LinearRegression
book = io.BytesIO()
pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]}).to_excel(book)
frame = pd.read_excel(book)
[round(LinearRegression().fit(frame[["x"]], frame.y).coef_[0]), scipy.linalg.det(np.eye(2))]"""
    assert run(code).results[0].json == [2, 1]


@pytest.mark.parametrize(
    ("code", "field", "expected"),
    [
        ("'text'", "text", "text"),
        ("HTML('<b>x</b>')", "html", "<b>x</b>"),
        ("Markdown('# x')", "markdown", "# x"),
        ("Latex('$x^2$')", "latex", "$x^2$"),
        ("SVG('<svg/>')", "svg", "<svg/>"),
        ("Javascript('f()')", "javascript", "f()"),
        ("JSON({'a': 1})", "json", {"a": 1}),
        ("{'a': [np.int64(1), float('nan')]}", "json", {"a": [1, None]}),
        ("display({'x/own': 'y'}, raw=True)", "extra", {"x/own": "y"}),
        (
            "pd.DataFrame({'day': pd.to_datetime(['2024-02-29', None]), 'n': [1.5, None]})",
            "data",
            {"day": ["2024-02-29T00:00:00", None], "n": [1.5, None]},
        ),
    ],
)
def test_rich_results(run, code, field, expected):
    assert getattr(run(code).results[0], field) == expected


def test_a_pillow_image(run):
    (result,) = run("import PIL.Image; PIL.Image.new('RGB', (4, 4))").results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    assert base64.b64decode(result.jpeg).startswith(b"\xff\xd8")


def test_a_line_chart(draw):
    chart = draw("""
plt.plot(pd.to_datetime(["2024-01-01", "2024-01-02"]), [1, 10], label="speed")
plt.title("Run"); plt.xlabel("Day"); plt.ylabel("Speed (m/s)"); plt.yscale("log")""")
    assert (chart.type, chart.title, chart.x_label, chart.y_unit) == ("line", "Run", "Day", "m/s")
    assert (chart.x_scale, chart.y_scale) == ("datetime", "log")
    assert [vars(line) for line in chart.elements] == [
        {"label": "speed", "points": [("2024-01-01T00:00:00", 1), ("2024-01-02T00:00:00", 10)]}
    ]


def test_a_bar_chart(draw):
    chart = draw("pd.DataFrame({'in': [1, 2], 'out': [3, 4]}, index=['a', 'b']).plot.bar()")
    assert chart.type == "bar"
    bars = [(bar.group, bar.label, bar.value) for bar in chart.elements]
    assert bars == [("in", "a", 1), ("in", "b", 2), ("out", "a", 3), ("out", "b", 4)]


def test_a_scatter_chart(draw):
    chart = draw("plt.scatter([1, 2], [3, 4], label='dots')")
    assert (chart.type, vars(chart.elements[0])) == ("scatter", {"label": "dots", "points": [(1, 3), (2, 4)]})


def test_a_pie_chart(draw):
    chart = draw("plt.pie([1, 3], labels=['no', 'yes'])")
    assert (chart.type, [(part.label, part.angle) for part in chart.elements]) == ("pie", [("no", 90), ("yes", 270)])


def test_a_box_chart(draw):
    chart = draw("plt.boxplot([[1, 2, 3, 4, 100]], tick_labels=['A'])")
    assert chart.type == "box_and_whisker"
    assert [vars(box) for box in chart.elements] == [
        {"label": "A", "min": 1, "first_quartile": 2, "median": 3, "third_quartile": 4, "max": 4, "outliers": [100]}
    ]


def test_a_figure_of_several_charts(draw):
    chart = draw("_, (left, right) = plt.subplots(1, 2); left.barh(['a'], [2]); right.imshow([[1]])")
    assert (chart.type, [part.type for part in chart.elements]) == ("superchart", ["bar", "unknown"])


def test_output_of_children_and_odd_characters(run):
    lines = []
    run("print('a\\x85\\u2028b')\n!echo shell\nimport os; os.system('echo child')", on_stdout=lines.append)
    assert "".join(message.line for message in lines).replace("\r", "") == "a\x85\u2028b\nshell\nchild\n"


def test_kernels_have_a_utf8_locale(run):
    assert run("word=żółć; echo ${#word}", language="bash").logs.stdout == ["4\n"]


def test_a_cell_saved_on_windows(run):
    assert run("\ufeffif True:\r\n    x = 1\r\nx\r\n").text == "1"


def test_input_fails_rather_than_hangs(shared):
    assert shared.run_code("input()").error.name == "StdinNotImplementedError"


def test_exit_ends_the_cell_and_not_the_kernel(shared, run):
    execution = shared.run_code("x = 1; exit(2); x = 3")
    assert (execution.error.name, execution.logs.stderr) == ("SystemExit", [])
    assert run("x").text == "1"


def test_help_is_a_result(run):
    assert "number of items" in run("len?").results[0].text


def test_a_timeout_interrupts_and_keeps_variables(shared, run):
    run("kept = 1")
    with pytest.raises(TimeoutException):
        shared.run_code("while True: pass", timeout=0.5)
    assert run("kept").text == "1"


def test_contexts(shared, run):
    context = shared.create_code_context(cwd="/tmp", language="javascript")
    assert context.id in [listed.id for listed in shared.list_code_contexts()]
    assert run("await process.cwd()", context=context).text == "/tmp"
    shared.remove_code_context(context)
    assert context.id not in [listed.id for listed in shared.list_code_contexts()]


async def test_cells_sent_together_get_their_own_output(shared):
    sandbox = await AsyncSandbox.connect(shared.sandbox_id)
    executions = await asyncio.gather(*(sandbox.run_code(f"print({n}); {n}") for n in range(8)))
    assert [("".join(e.logs.stdout), e.text) for e in executions] == [(f"{n}\n", str(n)) for n in range(8)]


def test_variables_survive_a_pause_and_a_fork(shared, run):
    run("frame = pd.DataFrame({'n': [1, 2]})")
    shared.pause()
    shared.connect()
    (fork,) = shared.fork()
    with fork:
        assert fork.run_code("frame.loc[0] = 10; int(frame.n.sum())").text == "12"
    assert run("int(frame.n.sum())").text == "3"


def test_a_kernel_out_of_memory_costs_only_its_variables(shared, run):
    run("kept=1", language="bash")
    error = shared.run_code("hog = [b'x' * 2**26 for _ in range(32)]").error
    assert (error.name, "memory" in error.value) == ("DeadKernelError", True)
    assert run("echo $kept", language="bash").logs.stdout == ["1\n"]
