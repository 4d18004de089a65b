import pytest
from e2b import AsyncTemplate, BuildException, Template, wait_for_file


def test_build(create_sandbox, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "main.py").write_text("print('built')")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .copy("src", "/app")
        .copy("src/main.py", "/plain.py", gzip=False)
        .set_workdir("/app")
        .set_start_cmd("cp main.py /tmp/up; exec sleep infinity", wait_for_file("/tmp/up"))
    )
    logs = []
    Template.build(template, "py-build", on_build_logs=lambda entry: logs.append(entry.message))
    assert "[3/3] WORKDIR /app" in logs

    sandbox = create_sandbox(template="py-build")
    assert sandbox.commands.run("cmp main.py /plain.py && cat /tmp/up && pgrep -c sleep").stdout == "print('built')1\n"


async def test_a_failure_names_its_step():
    template = AsyncTemplate().from_base_image().set_envs({"CODE": "5"}).run_cmd("exit $CODE")
    with pytest.raises(BuildException, match="exit status 5"):
        await AsyncTemplate.build(template, "py-failing")
