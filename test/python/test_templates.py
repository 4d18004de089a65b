import pytest
from e2b import AsyncTemplate, BuildException, SandboxException, Template, TemplateNotFoundException, wait_for_file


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


def test_info_and_builds():
    def build(script, **options):
        return Template.build(Template().from_base_image().run_cmd(script), "py-history", **options)

    first, second = build("true", memory_mb=512), build("true", tags=["beta", "next"])
    with pytest.raises(BuildException):
        build("false")

    info = Template.get_info("py-history")
    assert (info.template_id, info.build_count, info.build_status, info.is_default) == (
        first.template_id,
        3,
        "error",
        False,
    )
    assert (info.default_build.build_id, info.default_build.memory_mb) == (first.build_id, 512)
    assert info.default_build.finished_at > info.default_build.created_at
    assert Template.get_info("base").is_default
    assert first.template_id in [listed.template_id for listed in Template.list().next_items()]

    def builds(**filters):
        pages, found = Template.list_builds("py-history", limit=1, **filters), []
        while pages.has_next:
            found += [(b.status, b.tags) for b in pages.next_items()]
        return found

    assert builds() == [("error", []), ("ready", ["beta", "next"]), ("ready", ["default"])]
    assert builds(statuses=["ready", "waiting"]) == builds()[1:]
    assert builds(tags=["Beta", "next", "unknown"]) == [("ready", second.tags)]
    assert builds(tags=["default"], statuses=["error"]) == []

    assert Template.delete("py-history")
    assert not Template.delete("py-history")
    with pytest.raises(TemplateNotFoundException):
        Template.get_info("py-history")
    with pytest.raises(TemplateNotFoundException):
        builds()


def test_a_template_has_one_size(create_sandbox):
    template = Template().from_base_image()
    for option in ["max_cpu_count", "max_memory_mb"]:
        with pytest.raises(BuildException, match="501: maxCpuCount and maxMemoryMB"):
            Template.build(template, "py-sized", **{option: 2048})
    Template.build(template, "py-sized", cpu_count=1, memory_mb=512)
    with pytest.raises(SandboxException, match="501: memoryMB .* 512"):
        create_sandbox(template="py-sized", memory_mb=1024)

    sandbox = create_sandbox(template="py-sized", cpu_count=1, memory_mb=512)
    sandbox.pause()
    with pytest.raises(SandboxException, match="501: cpuCount .* 1"):
        sandbox.connect(on_resume={"cpu_count": 2})
    assert sandbox.connect(on_resume={"cpu_count": 1}).get_info().memory_mb == 512
