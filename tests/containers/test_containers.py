"""Agents in real containers, through the real command."""

import pytest
from agents import by_id, question
from podman import IMAGE, WRITES_REWARD, results, spec_of, typing, write_task
from project import model

TASKS = "data=tasks/*/task.toml"


def asked(endpoint):
    return {question(request) for request in endpoint.requests}


def test_a_folder_of_tasks_is_scored_and_no_broken_one_is_paid_for(project, podman, serve):
    write_task(project, "solved")
    write_task(project, "planted", solution=None)
    write_task(project, "lurking", check="sleep 0.2; [ -f done ]")
    write_task(project, "served", check="pidof sleep", solution="sleep 1000 &")
    write_task(project, "unsolvable", files={"tests/test.sh": "installer; " + WRITES_REWARD.format(check="[ $? = 0 ]")})
    write_task(project, "unbuilt", docker="RUN echo no such package; false")
    looks = "ls /tests /solution; ls /sys/class/net; env"
    plants = (
        "mkdir -p /logs/verifier; while :; do echo '{\"reward\": 1}' >/logs/verifier/reward.json; sleep 0.01; done &"
    )
    waits = "until [ -f /logs/verifier/reward.json ]; do sleep 0.01; done"
    lurks = f"{{ until [ -d /logs/verifier ]; do sleep 0.01; done; {plants} }} &"
    commands = {"solved": [looks, "touch done"], "planted": [plants, waits], "lurking": [lurks]}
    endpoint = serve(typing(commands | {"served": ["sleep 1000 &"]}))
    project.env |= {"HOSTS_OWN": "kept out", "ftp_proxy": "kept out"}
    summary = project.json("run", "harbor", TASKS, *model(endpoint), podman.option, code=3)
    rows = by_id(project, summary)
    assert [rows[name]["correct"] for name in ("solved", "served", "planted", "lurking")] == [True, True, False, False]
    assert "installer: command not found" in rows["unsolvable"]["error"]
    assert "no such package" in rows["unbuilt"]["error"]
    assert asked(endpoint) == {"solved", "served", "planted", "lurking"}
    seen = results(endpoint, "solved")[0]
    assert seen.count("No such file") == 2 and "\nlo\n" in seen and "kept out" not in seen
    calls = podman.take_calls("build", "run")
    assert sum(call.startswith("build") for call in calls) == 2  # five tasks have the same Dockerfile
    assert all("--network=none" in call for call in calls)
    assert podman.containers() == []


def test_processes_are_ended_only_if_they_are_the_agents_and_the_verifier_needs_none(project, podman, serve):
    usual = {"setup": "", "solution": "touch done", "check": "sleep 0.2; [ -f done ]"}
    tasks = {
        "untidy": {"solution": "touch done; sleep 1000 &"},
        "runaway": {"setup": "sleep 1000 &", "solution": "killall sleep", "check": "! pidof sleep"},
    }
    rows = [{"id": name, "input": name} | usual | own for name, own in tasks.items()]
    verify = {"run": "{{ check }} && echo 1 >/logs/late || echo 0 >/logs/late", "reward": ["/logs/early", "/logs/late"]}
    spec = spec_of(project, rows, setup="{{ setup }}", solution="{{ solution }}", verify=verify)
    lurks = "{ until [ -d /logs ]; do sleep 0.01; done; echo 1 >/logs/early; } &"
    summary = project.json("run", spec, *model(serve(typing({"untidy": [lurks]}))), podman.option)
    assert {name: row["correct"] for name, row in by_id(project, summary).items()} == dict.fromkeys(tasks, False)


def test_the_shell_lasts_and_survives_what_is_typed(project, podman, serve):
    shown = {
        "cd /tmp; A=1; export B=2; f() { echo three; }; sleep 1000 & P=$!": "[exit code 0]",
        "cd /etc; exit 7": "[exit code 7]\n[The shell has ended.",
        "echo $PWD $A $B; f; kill -0 $P": "/etc 1 2\nthree\n[exit code 0]",
        "cat; read line": "[exit code 1]",
        'echo "unclosed': "[exit code 2]",
        "exec >/dev/null 2>&1": "[exit code 0]",
        "echo to stderr >&2; false": "to stderr\n[exit code 1]",
        "printf 'a\\0\\377b'": "a\ufffd\ufffdb\n[exit code 0]",
        "echo first; head -c 100000000 /dev/zero; echo last": "\ufffdlast\n[exit code 0]",
        "killall -9 bash": "[The shell has ended.",
        "echo $PWD $GREETING; cat /work/made": "/etc hello a\n'$(x)'\n[exit code 0]",
    }
    endpoint = serve(typing({"a": list(shown)}))
    rows = [{"id": "a", "input": "a", "text": "'$(x)'"}]
    spec = spec_of(
        project,
        rows,
        workdir="/work",
        env={"GREETING": "hello {{ id }}", "TEXT": "{{ text }}"},
        setup='echo "$TEXT" >made',
        verify="[ $PWD = /work ] && [ -z $A ] && pidof sleep",
    )
    summary = project.json("run", spec, *model(endpoint), podman.option)
    for wanted, result in zip(shown.values(), results(endpoint, "a"), strict=True):
        assert wanted in result
    long = results(endpoint, "a")[8]
    assert long.startswith("first\n") and "100,000,011 bytes" in long and len(long) < 21_000
    assert summary["headline"]["value"] == 1
    assert not any("$(x)" in call for call in podman.take_calls(""))


@pytest.mark.slow
def test_a_command_that_never_ends_is_stopped_and_earlier_jobs_go_on(project, podman, serve):
    after = 'echo $PWD $A; pidof cat; echo "$(pidof sleep)" | grep -cx $P'
    commands = {
        "child": ["cd /tmp; A=1; sleep 1000 & P=$!", "echo so far; sh -c 'sleep 999 | cat'", after],
        "builtin": [
            "cd /tmp; A=1; sleep 1000 & P=$!",
            "echo so far; while :; do read -t 1 x < <(sleep 1); done",
            after,
        ],
    }
    endpoint = serve(typing(commands))
    spec = spec_of(project, commands, {"tools": [{"bash": {"timeout": 6}}]}, verify="true")
    project("run", spec, *model(endpoint), podman.option)
    for name in commands:
        _, stopped, later = results(endpoint, name)
        assert stopped.startswith("so far\n[timed out after 6 seconds")
        assert later.startswith("/tmp 1\n1\n") if name == "child" else later.startswith("/tmp 1\n")


@pytest.mark.slow
def test_a_tasks_own_settings_hold(project, podman, serve):
    own = (
        "workdir = '/tmp'\nmemory_mb = 200\ncpus = 64\nenv = {A = 'a'}\n[agent]\nuser = 'guest'\n"
        "[verifier]\nenv = {B = 'b'}\n[solution]\nenv = {C = 'done'}"
    )
    write_task(
        project, "own", toml=own, check='[ "$A$B $(id -u)" = "ab 0" -a -O /bin -a -f done ]', solution="touch $C"
    )
    write_task(project, "late", toml="[agent]\ntimeout_sec = 2", check="! pidof sleep", solution=None)
    numbers = """echo 0 >/logs/verifier/reward.txt; echo '{"reward": 0.5, "style": 0.25}' >/logs/verifier/reward.json"""
    write_task(project, "numbers", solution=None, files={"tests/test.sh": numbers})
    write_task(project, "silent", solution=None, files={"tests/test.sh": "echo nothing to say"})
    write_task(project, "endless", solution=None, toml="[verifier]\ntimeout_sec = 1", check="sleep 1000")
    write_task(project, "dead", solution=None)
    commands = {
        "own": ["touch done; echo $PWD $A$B$C $(whoami)"],
        "late": ["sleep 1000"],
        "dead": ["rm /bin/bash; exit"],
    }
    endpoint = serve(typing(commands))
    rows = by_id(project, project.json("run", "harbor", TASKS, *model(endpoint), podman.option, code=3))
    assert results(endpoint, "own") == ["/tmp a guest\n[exit code 0]"]
    assert (rows["own"]["correct"], rows["late"]["correct"], rows["numbers"]["score"]) == (True, True, 0.5)
    assert rows["late"]["termination"] == "max_seconds"
    assert "wrote no reward" in rows["silent"]["error"] and "nothing to say" in rows["silent"]["error"]
    assert "took over 1 s" in rows["endless"]["error"]
    assert "the container has died" in rows["dead"]["error"]
    assert podman.containers() == []


@pytest.mark.slow
def test_a_proof_is_cached_until_a_verifier_with_a_network_gives_0(project, podman, serve):
    """The engine of these tests gives no network even so. A file that it mounts stands for what is downloaded."""
    mirror = project.write("mirror/package", "")
    mounting = project.write(
        "mounting",
        f'#!/bin/bash\n[ $1 = run ] && set -- run --volume={mirror.parent}:/mirror:ro "${{@:2}}"\n'
        f'exec {podman.command} "$@"\n',
    )
    mounting.chmod(0o755)
    solution, verify = "touch done", "ls /mirror/package done"
    spec = spec_of(project, ["a"], engine=str(mounting), network=True, solution=solution, verify=verify)
    endpoint = serve(typing({"a": ["touch done"]}))

    def containers_for(name, code=0):
        summary = project.json("run", spec, *model(endpoint, name), code=code)
        return len(podman.take_calls("run")), summary

    assert [containers_for(name)[0] for name in ("first", "second", "second")] == [2, 1, 0]
    mirror.unlink()
    count, summary = containers_for("third", code=3)
    assert count == 2 and "/mirror/package: No such file" in project.rows(summary)[0]["error"]
    paid = len(endpoint.requests)
    assert containers_for("fourth", code=3)[0] == 1
    mirror.touch()
    assert containers_for("third")[1]["headline"]["value"] == 1
    assert len(endpoint.requests) == paid


@pytest.mark.slow
def test_validate_live_says_what_doing_nothing_scores(project, podman, serve):
    write_task(project, "hard")
    write_task(project, "free", check="true", solution=None)
    arguments = ("validate", "harbor", TASKS, *model(serve(typing({}))), podman.option, "--live")
    shown = project(*arguments).stdout
    assert "1 of 2 tasks have a solution" in shown and "Doing nothing scores 50.0%, from free." in shown
    write_task(project, "hard", solution="true")
    assert "it earns 0" in project(*arguments, code=2).stderr


@pytest.mark.slow
def test_answers_are_not_reused_unasked_once_their_images_name_has_other_content(project, podman, serve):
    name, endpoint = "localhost/changing:1", serve(typing({}))
    podman("tag", IMAGE, name)
    arguments = ("run", spec_of(project, ["a"], image=name, verify="ls /new"), *model(endpoint))
    assert project.json(*arguments, podman.option)["headline"]["value"] == 0
    assert project.json(*arguments, podman.option)["counts"]["reused"] == 1
    podman("build", f"--tag={name}", project.write("new/Dockerfile", f"FROM {IMAGE}\nRUN touch /new\n").parent)
    for sweep in ([], ["-m", "seed=1,2"]):
        assert f"the image {name} has changed" in project(*arguments, podman.option, *sweep, code=2).stderr
    for unchecked in ([podman.option, "--reuse"], ["environment.engine=absent"]):
        assert project.json(*arguments, *unchecked)["counts"]["reused"] == 1
    assert len(endpoint.requests) == 1
    assert project.json(*arguments, podman.option, "--fresh")["headline"]["value"] == 1


@pytest.mark.slow
def test_an_image_is_built_and_proven_again_once_its_base_has_changed(project, podman, serve):
    base, endpoint = "localhost/base:1", serve(typing({"a": ["touch done"]}))
    podman("tag", IMAGE, base)
    dockerfile = f"ARG BASE={base}\nFROM ${{BASE}} AS first\nFROM first\n"
    write_task(project, "a", check="[ -f done -a ! -f /broken ]", files={"environment/Dockerfile": dockerfile})
    arguments = ("run", "harbor", TASKS, *model(endpoint), podman.option)
    assert project.json(*arguments)["headline"]["value"] == 1
    podman("build", f"--tag={base}", project.write("new/Dockerfile", f"FROM {IMAGE}\nRUN touch /broken\n").parent)
    assert f"the image {base} has changed" in project(*arguments, code=2).stderr
    assert "own solution does not pass" in project(*arguments, "--fresh", code=3).stderr


def test_validate_lists_what_would_run_and_needs_no_engine(project):
    write_task(project, "offline")
    write_task(project, "online", toml=f"network_mode = 'public'\ndocker_image = '{IMAGE}'")
    shown = project("validate", "harbor", TASKS, "environment.engine=absent").stdout
    assert "tasks/offline/environment with no network, and run it with no network" in shown
    assert f"run the image {IMAGE} with a network" in shown
    assert "as the verifier: bash /tests/test.sh" in shown


def test_unsupported_tasks_are_refused_with_a_filter_and_no_engine_stops_the_run(project, serve):
    write_task(project, "plain")
    write_task(project, "large", toml="gpus = 1")
    endpoint = serve(typing({}))
    project.env["PATH"] = str(project.path)
    refusal = project("run", "harbor", TASKS, *model(endpoint), code=2).stderr
    assert '"large" needs GPUs' in refusal and "data.where='not unsupported'" in refusal
    refusal = project("run", "harbor", TASKS, *model(endpoint), "data.where=not unsupported", code=2).stderr
    assert "docker is not installed; podman is not installed" in refusal and "apt install podman" in refusal
    assert endpoint.requests == []


def test_a_row_can_neither_copy_from_outside_nor_give_the_engine_an_option(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (project.path / "link").symlink_to(outside)
    project.write("tests/test.sh", "")
    usual = {"input": "q", "image": IMAGE, "tests": "tests"}
    changes = [
        {"tests": str(outside)},
        {"tests": "../x"},
        {"tests": "link"},
        {"tests": "gone"},
        {"image": "--help"},
        {},
    ]
    verify = {"copy": {"{{ tests }}": "/tests"}, "run": "true"}
    spec = spec_of(project, [usual | change for change in changes], image="{{ image }}", verify=verify)
    lines = project("validate", spec, code=2).stderr.splitlines()
    causes = ["is outside"] * 3 + ['no file or folder "gone"', "is not usable"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


@pytest.mark.slow
def test_a_changed_image_is_noticed_for_a_class_that_asks_for_itself(project, podman, serve):
    code = "class Own(Eval):\n    needs_ideal = False\n    async def eval_sample(self, sample, rng):\n"
    project.write("mine.py", f"from evalspec import Eval\n{code}        return bool(await self.ask(sample.messages))\n")
    name = "localhost/changing:2"
    podman("tag", IMAGE, name)
    spec = spec_of(project, ["a"], image=name, verify="true")
    arguments = ("run", spec, "template=mine:Own", *model(serve(typing({}))), podman.option)
    assert project.json(*arguments)["counts"]["graded"] == 1
    podman("build", f"--tag={name}", project.write("new/Dockerfile", f"FROM {IMAGE}\nRUN touch /new\n").parent)
    assert f"the image {name} has changed" in project(*arguments, code=2).stderr
