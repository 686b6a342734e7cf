"""The Python interface, and custom templates."""

import asyncio

import pytest
from project import add, model, number_in, sums

import evalspec

CUSTOM = """
import asyncio
from evalspec import Eval, Grade

class Close(Eval):
    async def grade(self, sample, answer):
        await asyncio.sleep(0.01 * (3 - sample.index))
        self.recorder.record(gap=abs(int(answer.text) - int(sample.ideal)), of=sample.row["input"])
        print("noise")
        return Grade(answer.id, abs(int(answer.text) - int(sample.ideal)) <= 1, reason="near")

class Careless(Eval):
    def prompt(self, sample, rng):
        return "Q: " + sample.question

    def grade(self, sample, answer):
        return [Grade(answer.id, True, reason=5), Grade(answer.id, True, score=7), "yes", True][sample.index]

class TwoSteps(Eval):
    async def eval_sample(self, sample, rng):
        first = await self.ask([{"role": "user", "content": f"{rng.random()} {sample.question}"}])
        second = await self.ask([{"role": "user", "content": f"Is it {first.text}? {sample.question}"}])
        await self.ask(f"Is it {first.text}? {sample.question}")  # the same again is another draw
        return second.text in sample.ideals

    async def run(self, recorder):
        metrics = await super().run(recorder)
        return metrics | {"halved": metrics["accuracy"] / 2}

class Wordy(Close):
    async def run(self, recorder):
        return await super().run(recorder) | {"mood": "good"}

class AtOnce(Eval):
    async def eval_sample(self, sample, rng):
        answers = await asyncio.gather(*(self.ask(f"{pace} {sample.question}") for pace in ("slow", "fast")))
        return all(answer.text in sample.ideals for answer in answers)
"""


def test_a_custom_template_records_values_and_its_bugs_are_not_wrong_answers(project, serve):
    endpoint = serve(lambda request: ["0", "3", "9", "many"][number_in(request)])
    project.write("mine.py", CUSTOM)
    command = ["run", project.spec(sums(4), "template: mine:Close\n"), *model(endpoint)]
    summary = project.json(*command, code=3)
    rows = project.rows(summary)
    assert [row["correct"] for row in rows] == [True, True, False, None]
    assert rows[2]["values"] == {"gap": 5, "of": "What is 2 plus 2?"} and "ValueError" in rows[3]["reason"]
    assert summary["metrics"]["gap"] == 2
    project.write("mine.py", CUSTOM.replace("<= 1", "<= 100"))
    assert project.json(*command, code=3)["metrics"]["accuracy"] == 1
    assert len(endpoint.requests) == 4


def test_a_custom_template_may_ask_what_it_likes_and_still_pays_once(project, serve):
    endpoint = serve(add)
    project.write("mine.py", CUSTOM)
    command = ["run", project.spec(sums(3), "template: mine:TwoSteps\n"), *model(endpoint)]
    project(*command)
    summary = project.json(*command)
    assert (summary["metrics"]["halved"], len(endpoint.requests)) == (0.5, 9)
    assert summary["usage"]["model"]["requests"] == 9
    assert project.json("show", summary["path"])["metrics"] == summary["metrics"]


def test_a_custom_template_may_ask_several_things_at_once(project, serve):
    async def reply(request):
        await asyncio.sleep(0.1 * request.last.startswith("slow"))
        return add(request)

    endpoint = serve(reply)
    project.write("mine.py", CUSTOM)
    for _ in range(2):
        summary = project.json("run", project.spec(sums(3), "template: mine:AtOnce\n"), *model(endpoint))
        assert summary["metrics"]["accuracy"] == 1
        assert summary["usage"]["model"]["requests"] == len(endpoint.requests) == 6


def test_a_careless_template_cannot_damage_the_run_folder(project, serve):
    project.write("mine.py", CUSTOM)
    summary = project.json("run", project.spec(sums(4), "template: mine:Careless\n"), *model(serve(add)), code=3)
    assert [row["correct"] for row in project.rows(summary)] == [None, None, None, True]


def test_a_fault_in_a_templates_run_is_named_and_loses_no_answer(project, serve):
    endpoint = serve(add)
    project.write("mine.py", CUSTOM)
    command = ["run", project.spec(sums(3), "template: mine:Wordy\n"), *model(endpoint)]
    assert "mapping of numbers" in project(*command, code=2).stderr
    assert project.json(*command, "template=match")["counts"]["reused"] == 3


def test_one_process_runs_each_specs_own_module_as_it_is_now(project, monkeypatch):
    monkeypatch.chdir(project.path)
    project.write("data.jsonl", sums(1))

    def reply(folder, text):
        project.write(f"{folder}/changing.py", f"def agent(messages):\n    return {text!r}\n")
        spec = project.write(f"{folder}/spec.yaml", "template: match\ndata: ../data.jsonl\n")
        return next(evalspec.run(spec, ["model=python:changing:agent", f"model.label={text}"]).rows())["prediction"]

    assert [reply("a", "first"), reply("a", "edited"), reply("b", "other")] == ["first", "edited", "other"]


def test_run_its_async_twin_and_load_run(project, serve, monkeypatch):
    monkeypatch.chdir(project.path)
    endpoint = serve(add)
    spec = project.spec(sums(3))
    run = evalspec.run(spec, overrides=model(endpoint))
    assert run.summary["metrics"]["accuracy"] == 1
    assert evalspec.load_run(run.summary["path"]).summary == run.summary
    assert [row["prediction"] for row in run.rows()] == ["0", "2", "4"]

    async def two():
        with pytest.raises(evalspec.EvalspecError, match="run_async"):
            evalspec.run(spec, model(endpoint))
        return await asyncio.gather(*(evalspec.run_async(spec, model(endpoint, name)) for name in "ab"))

    assert [run.summary["model"] for run in asyncio.run(two())] == ["a", "b"]
    with pytest.raises(evalspec.EvalspecError, match="rollouts"):
        evalspec.run(spec, ["rolouts=2"])


def test_a_cancelled_run_leaves_an_interrupted_summary(project, serve, monkeypatch):
    monkeypatch.chdir(project.path)

    async def stalls(request):
        await asyncio.sleep(60 * (len(endpoint.requests) > 2))
        return add(request)

    async def cancelled():
        task = asyncio.create_task(evalspec.run_async(project.spec(sums(5)), [*model(endpoint), "concurrency=1"]))
        await asyncio.to_thread(endpoint.wait_for, 3)
        task.cancel()
        await task

    endpoint = serve(stalls)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled())
    summary = evalspec.load_run(next((project.path / "runs/spec").iterdir())).summary
    assert (summary["status"], summary["counts"]["graded"]) == ("interrupted", 2)
