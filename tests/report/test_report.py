"""The HTML report, read in a real browser."""

import json
import re
import shutil

import pytest
from browsing import agent_row, find, go_to, lines, listed, open_everything, overflowing, sent
from endpoint import chat, error
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from project import SHARED, add, compare_sections, model, needs_shared, number_in, sums
from recorded import grade_in, marked
from scorer import Scorer

from evalspec.report.formatting import readable
from evalspec.report.html.images import Images
from evalspec.report.html.texts import Texts
from evalspec.report.names import shareable
from evalspec.report.transcript import steps
from evalspec.store.run import open_run

pytestmark = pytest.mark.slow

MARKUP = '</script><!--<script><b id="planted">\u2028{{ 7*7 }} &amp; 汉字'


@pytest.fixture
def report(browser, project):
    """Writes a report and opens it. No page may log a problem, ask for anything or name the project's folder."""
    problems, pages = [], []

    def open_report(*arguments):
        file = project.path / f"report{len(pages)}.html"
        project("report", *arguments, "--to", file)
        assert project.path.name not in file.read_text(encoding="utf-8")
        pages.append(page := browser.new_page())
        page.on("console", problems.append)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith((file.as_uri(), "data:")) or problems.append(request))
        page.goto(file.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def grade(project):
    return grade_in(project)


def test_several_benchmarks_open_on_one_table_and_a_model_keeps_its_mark(report, grade):
    for name, first, second in [("step-1000", "1" * 30, "0" * 30), ("step-900", "0" * 30, "1" * 30)]:
        grade(name, [marked(first)], "name=first")
        grade(name, [marked(second)], "name=second")
    page = report("runs")
    expect(page.get_by_role("region", name="Models by benchmarks")).to_be_in_viewport(ratio=1)
    assert [row.partition(" 50.0%")[0] for row in lines(page, ".overview tbody tr")] == [
        "A step-900 0.0% 0.0% to 11.4% 100.0% 88.6% to 100.0%",
        "B step-1000 100.0% 88.6% to 100.0% 0.0% 0.0% to 11.4%",
    ]
    assert lines(page, ".overview .best:not([data-column=average]) .value") == ["100.0%"] * 2
    assert lines(page, ".overview [data-column=average] .value") == ["50.0%"] * 2
    for benchmark, order in [("first", ["B step-1000", "A step-900"]), ("second", ["A step-900", "B step-1000"])]:
        go_to(page, benchmark)
        assert lines(page, ".leaderboard tbody th") == order
        page.get_by_role("link", name="Setup").click()
        expect(page.get_by_role("heading", name="Setup")).to_be_in_viewport()
        for bar in page.get_by_role("navigation").all():
            expect(bar).to_be_in_viewport(ratio=1)


def test_checkpoints_have_curves_and_drops_on_several_benchmarks_or_one(report, grade):
    for name, marks in [("step-900", "1" * 30), ("step-2k", "1" * 30), ("step-10k", "1" * 5 + "0" * 25)]:
        grade(name, [marked("1" * 30)], "name=steady")
        grade(name, [marked(marks)], "name=falls")
    page = report("runs")
    assert [chart.locator("circle").count() for chart in page.locator(".curves svg").all()] == [3, 3, 3]
    assert [drop.partition(",")[0] for drop in lines(page, ".drops li")] == [
        f"{title}: from step-2k to step-10k" for title in ("average", "falls")
    ]
    page = report("runs/falls")
    assert (page.locator(".curves circle").count(), len(lines(page, ".drops li"))) == (3, 1)


def test_images_are_shown_while_there_is_room_and_never_those_of_private_data(report, project, serve):
    dot = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    rows = [{"input": f"What is <image 1>, {n}?", "ideal": "a dot", "f": f"data:image/gif;base64,{dot}"} for n in "ab"]
    command = ["run", project.spec(rows), *model(serve(lambda request: "a dot")), "data.fields.files=f"]
    run = project.path / project.json(*command)["path"]
    page = report(run)
    open_everything(page)
    for image in page.get_by_role("img", name="image 1").all():
        expect(image).to_have_js_property("naturalWidth", 1)
    assert (lines(page, "figcaption"), (project.path / "report0.html").read_text().count(dot)) == (["image 1"] * 2, 1)

    full = Images(budget=10)
    assert (full.add(run, open_run(run).questions[0]), full.kept, full.lacks_room) == ([("1", None)], [], True)
    report(project.json(*command, "data.private=true")["path"])
    assert dot not in (project.path / "report1.html").read_text()


def test_runs_are_ranked_within_their_benchmark_and_ties_are_marked(report, grade):
    best, close = grade("best", [marked("1" * 18 + "00")]), grade("close", [marked("0" + "1" * 17 + "00")])
    weak = grade("weak", [marked("11" + "0" * 17 + "e")], "group_by=half")
    page = report(weak, grade("far", [marked("11", start=50)]), close, best, best)
    assert lines(page, ".benchmarks a") == ["Overview", "spec, question set 1", "spec, question set 2"]
    go_to(page, "spec, question set 1")
    assert lines(page, ".result") == ["best ranks first with 90.0% (accuracy), in a statistical tie with close."]
    first, second, third = lines(page, ".leaderboard tbody")
    assert first == "1 A best 90.0% 69.9% to 97.2% best 20 answers"
    assert second.startswith("2 B close 85.0%") and "≈ tied, p = 1 -5.0 points" in second
    assert third.startswith("3 D weak incomplete bounds 10.0% to 15.0% 10.5%") and "worse, p < 0.001" in third
    assert lines(page, "h2") == ["By half", "Behaviour", "Questions", "Setup"]
    assert "bounds 10.0% to 20.0%" in lines(page, "[aria-label='By half'] tbody tr")[1]
    assert lines(page, ".notice li") == ["1 answer not scored: lost"]


def test_a_trial_is_tagged_and_changes_no_other_runs_place(report, grade):
    grade("good", [marked("1" * 36 + "0" * 4)])
    grade("poor", [marked("1" * 16 + "0" * 24)])
    grade("lucky", [marked("1" * 40)], "limit=3")
    page = report("runs")
    good, poor, lucky = lines(page, ".leaderboard tbody")
    assert good.startswith("1 A good") and "worse, p < 0.001 -50.0 points" in poor
    assert lucky.startswith("– B lucky partial 100.0%") and lucky.endswith("only 3 questions, and is not ranked.")
    assert lines(page, ".result") == ["good ranks first with 90.0% (accuracy), ahead of poor by more than chance."]


def test_failures_are_counted_with_units_explain_a_rank_and_lead_to_their_rollouts(report, grade):
    grade("steady", [marked("1" * 16 + "0" * 4)] * 3)
    grade("flaky", [marked("1" * 20), marked("1" * 10 + "e" * 10), marked("1" * 15 + "e" * 5)])
    page = report("runs")
    assert "flaky scored higher so far, but missing grades count as wrong" in lines(page, ".result")[0]
    row = lines(page, ".leaderboard tbody")[1]
    assert "20 questions × 3 rollouts It has grades for 45 of 60 answers, and is ranked at 75.0%, as if" in row
    assert "pass^3 is the share of questions on which all 3 rollouts are right" in page.inner_text("main")
    assert "majority@3 is the share of questions on which the most common answer" in page.inner_text("main")
    page.get_by_role("link", name="15 answers failed, in 10 questions").click()
    expect(page.get_by_role("status")).to_have_text("10 of 20 questions")
    expect(page.locator(".rollout[open]")).to_be_in_viewport()
    assert lines(page, ".rollout[open]") == ["Rollout 2 ! error Error lost"]


def test_filters_combine_and_work_by_keyboard_on_questions_paired_by_their_text(report, grade):
    grade("a", [marked("1100" + "1" * 26), marked("100e" + "1" * 26)], "group_by=half")
    grade("b", [marked("1110" + "1" * 25 + "0")[::-1]])
    grade("c", [marked("0" * 30)])
    page = report("runs")
    assert lines(page, ".kinds label") == ["All 30", "Wrong 30", "Errors 1", "Rollouts disagree 1", "Runs disagree 29"]
    page.get_by_role("button", name="Next").press("Enter")
    assert (len(listed(page)), lines(page, ".pager span")) == (5, ["26 to 30 of 30 questions"])

    page.get_by_label("a", exact=True).select_option("any answer")
    page.get_by_label("b", exact=True).select_option("any answer")
    page.get_by_role("radio").first.focus()
    for numbers in ([29, 3, 2, 1], [3], [1], [29, 2]):
        page.keyboard.press("ArrowRight")
        assert lines(page, ".question .words") == [f"What is {n} plus {n}?" for n in numbers]
    page.locator(".question > summary").first.focus()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".question[open] h3")).to_have_text([re.compile("b✓ right"), re.compile("a$")])
    page.keyboard.press("Escape")
    expect(page.locator(".question[open]")).to_have_count(0)

    page.get_by_role("radio").first.check()
    assert find(page, 'IDEA "is 2 plus"') == ["27"]
    assert find(page, "(.*") == []
    assert len(find(page, "idea")) == 4
    page.get_by_label("a", exact=True).select_option("always wrong")
    assert listed(page) == ["27"]
    page.get_by_role("combobox", name="half").select_option("half: 1")
    assert listed(page) == []
    page.get_by_label("Keep the other runs in view").check()
    assert lines(page, ".head .mark") == ["B b", "A a", "C c"]
    page.get_by_role("button", name="Clear the filters").click()
    expect(page.get_by_role("status")).to_have_text("30 questions")


def test_the_address_holds_the_benchmark_the_filters_the_search_and_the_question(report, grade):
    for name in ("first", "second & last"):
        grade("a", [marked("10" * 40)], f"name='{name}'", "group_by=half")
    page = report("runs")
    go_to(page, "second & last")
    page.get_by_label("a", exact=True).select_option("wrong")
    page.get_by_role("combobox", name="half").select_option("half: 1")
    find(page, "no idea")
    page.get_by_role("button", name="Next").click()
    page.get_by_text("What is 61 plus 61?").click()
    shown = listed(page)
    assert listed(sent(page)) == shown and shown[0] == "51"
    expect(page.locator(".question[open] > summary")).to_be_in_viewport()
    assert (lines(page, "h1"), lines(page, ".question[open] .id")) == (["second & last"], ["61"])
    expect(page.get_by_role("searchbox")).to_have_value("no idea")

    jump = page.get_by_role("textbox", name="Go to id")
    for wanted, status in [("3", "40 of 80 questions"), ("78", "80 questions"), ("x", 'No question has the id "x".')]:
        jump.fill(wanted)
        jump.press("Enter")
        expect(page.get_by_role("status")).to_have_text(status)
    assert lines(sent(page), ".question[open] .id") == ["78"]


def test_a_transcript_has_the_pages_width_and_a_search_opens_the_step_of_its_hit(report, grade):
    rows = [agent_row(0), agent_row(1)]
    grade("a", [rows, [rows[0], agent_row(1, word="Zeppelin")]])
    grade("b", [rows])
    page = report("runs")
    assert find(page, "zeppelin") == ["1"]
    assert lines(page, ".hit")[0].startswith("A, step 4: …")
    assert lines(page, ".step mark") == ["Zeppelin"]
    assert lines(page, ".rollout[open] > summary") == ["Rollout 2 ✓ right"]
    assert lines(page, ".step > summary") == [
        "1 calls visit",
        "2 result visit failed",
        "3 calls python",
        "4 result python",
        "5 model",
    ]
    code = page.locator(".step").nth(2).locator(".text")
    assert code.inner_text() == 'for n in range(3):\n    print("n", n)'
    assert "monospace" in code.evaluate("each => getComputedStyle(each).fontFamily")
    assert code.bounding_box()["width"] > 0.8 * page.viewport_size["width"]
    assert page.locator(".step .text").evaluate_all("all => all.every(each => each.scrollHeight == each.clientHeight)")


def test_a_phone_names_the_columns_and_paper_cuts_nothing(report, grade):
    ids = [{"id": f"test/intermediate_algebra/{number}.json"} for number in range(4)]
    rows = [agent_row(number) | own | {"half": "a long name of a group " * 3} for number, own in enumerate(ids)]
    runs = [grade(f"an_uncommonly_long_name_{number}", [rows], "group_by=half") for number in range(9)]
    page = report(*runs[:4])
    page.set_viewport_size({"width": 360, "height": 700})
    assert overflowing(page) == []
    assert listed(page) == [own["id"] for own in ids]
    assert [name[2:] for name in lines(page, ".head .mark")] == [f"an_uncommonly_long_name_{n}" for n in range(4)]
    assert page.locator(".question .words").first.bounding_box()["width"] > 300

    page = report(*runs)
    page.locator(".question > summary").first.click()
    page.locator(".steps > summary").first.click()
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    assert overflowing(page) == []
    assert page.locator("nav, input, select, button").locator("visible=true").count() == 0


def test_each_check_criterion_and_order_of_a_pair_is_shown_with_its_reason(report, grade, serve):
    def judge(request):
        if "<response_a>" in request.last:
            return "The first is clear.\nVerdict: A"
        return "It is there.\nVerdict: Yes"

    criteria = [{"text": "Names Lima", "points": 2}, {"text": "Is rude", "points": -4}]
    row = {"input": "Peru?", "ideal": "Lima", "prediction": "Lima, of course", "old": "Cusco", "criteria": criteria}
    judged = model(serve(judge), "j", "judge.model")
    checks = "checks=[{name: brief, assert: 'answer | length < 5'}, {name: city, template: includes, ideal: ideal}]"
    grade("m", [[row, row | {"input": "Again?", "prediction": "Lima"}]], "name=checks", "template=checks", checks)
    grade("m", [[row]], "name=pairs", "template=pairwise", "data.fields.baseline=old", *judged)
    rubric = ["template=rubric", "data.fields.criteria=criteria", "rubric={text: text, weight: points}"]
    grade("m", [[row]], "name=rubric", *rubric, *judged)
    page = report("runs")
    assert lines(page, ".overview thead th")[1:4] == ["checks accuracy", "pairs score", "rubric score"]

    go_to(page, "checks")
    page.get_by_role("combobox", name="Fails").select_option("brief")
    open_everything(page)
    assert (listed(page), lines(page, ".parts .name"), lines(page, ".parts .wrong")) == (
        ["0"],
        ["brief", "city"],
        ["✗"],
    )
    go_to(page, "pairs")
    open_everything(page)
    assert lines(page, ".question .mark") == ["0.50"] and "baseline Cusco" in lines(page, ".field")
    assert lines(page, ".parts li") == [
        "✓ shown_first The first is clear. Verdict: A",
        "✗ shown_second The first is clear. Verdict: A",
    ]
    go_to(page, "rubric")
    open_everything(page)
    assert lines(page, ".outcome") == ["score -1"]
    assert (
        lines(page, ".parts li")[1] == "✗ 2. Is rude (weight -4, a penalty that is incurred) It is there. Verdict: Yes"
    )


def test_options_are_shown_in_their_order_or_with_their_log_probabilities(report, project, serve):
    scorer, row = Scorer(), {"input": "Which barks?", "ideal": "B", "options": ["cat", "dog"]}
    spec = project.spec([row], "template: choice\n")
    command = ["run", spec, "data.fields.choices=options"]
    page = report(project.json(*command, *model(serve(lambda request: "B"), "writes"))["path"])
    open_everything(page)
    assert "Shown with the question A. cat B. dog" in lines(page, ".field")
    page = report(project.json(*command, *model(serve(scorer.vllm), "scores"), "choice.scoring=logprob")["path"])
    open_everything(page)
    values = [scorer.expected("Which barks?", f" {option}")[0] for option in row["options"]]
    assert lines(page, ".options li") == [f"cat {values[0]:.3f}", f"dog {values[1]:.3f}"]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not on PATH")
def test_a_program_and_its_output_are_shown_as_code(report, grade):
    row = {"input": "Write f.", "tests": "assert f() == 2", "prediction": "def f():\n    print('a', 'b')"}
    page = report(grade("m", [[row]], "template=code"))
    open_everything(page)
    _, program, output = page.locator(".text.code").all_inner_texts()
    assert program == row["prediction"] and "a b" in output and "AssertionError" in output


def test_text_stays_text_wherever_it_comes_from_and_fits_a_narrow_dark_window(report, grade):
    names = [MARKUP, "__proto__", "constructor"]
    rows = [{"id": name, "input": name, "ideal": name, "prediction": name, "__proto__": name} for name in names]
    rows.append({"id": "x" * 300, "input": "y" * 300, "ideal": "z", "error": MARKUP, "__proto__": "w" * 300})
    labels = [f"{key}='<b id=planted>汉字'" for key in ("model", "name", "description")]
    page = report(grade("a", [rows], "group_by=__proto__", *labels))
    open_everything(page)
    assert page.locator("#planted").count() == 0
    assert page.locator(".question").first.locator(".text").all_text_contents() == [MARKUP] * 3
    assert lines(page, "h1") == ["<b id=planted>汉字"]
    assert {"__proto__", "constructor"} < set(lines(page, "tbody th"))
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert find(page, "constructor") == ["constructor"]
    assert find(page, "汉字 <!--")[1:] == ["x" * 300]
    assert page.locator("#planted").count() == 0


def test_shared_instructions_and_thinking_are_kept_out_of_the_way(report, grade):
    rules = "Work it out, and give the number alone on the last line. " * 2
    rows = [{"input": rules + word, "ideal": "1", "prediction": "<think>hmm</think>1"} for word in ("one", "once")]
    page = report(grade("a", [rows]))
    assert lines(page, ".question .words") == ["…one", "…once"]
    open_everything(page)
    assert lines(page.locator(".question").first, ".text") == [f"{rules}one", "1", "1", "hmm"]


def test_private_text_is_nowhere_in_the_file_unless_it_is_revealed(project, grade):
    rows = [
        {"input": "secret-question", "ideal": "secret-ideal", "prediction": "secret-answer"},
        {"input": "secret-other", "ideal": "1", "error": "HTTP 400: cannot take secret-prompt"},
    ]
    runs = [grade("a", [rows], "data.private=true"), grade("unmarked", [rows])]
    assert "--reveal" in project("report", *runs, "--to", "new/hidden.html").stderr
    project("report", *runs, "--to", "new/shown.html", "--reveal")
    hidden, shown = ((project.path / f"new/{name}.html").read_text(encoding="utf-8") for name in ("hidden", "shown"))
    assert "secret-" not in hidden and "1 answer not scored: HTTP 400" in hidden
    assert set(re.findall(r"secret-(\w+)", shown)) == {"question", "ideal", "answer", "other", "prompt"}


def test_agents_of_one_name_are_told_apart_and_show_transcripts_verdicts_and_cost(report, project, serve):
    def reply(request):
        body = request.body
        if body["model"] == "j":
            return f"I compared the numbers.\n{compare_sections(request)}"
        if len(body["messages"]) > 2:
            return chat(f"<think>{'x' * 60_000}</think><answer>0</answer>", usage=(1000, 0))
        call = {"name": "read_file", "arguments": '{"files": ["needle.txt"]}'}
        if "tools" in body:
            return chat(None, tool_calls=[{"id": "1", "type": "function", "function": call}], usage=(1000, 0))
        return chat(f"<tool_call>{json.dumps(call)}</tool_call>", usage=(3000, 0))

    endpoint = serve(reply)
    spec = project.spec(sums(1), "template: judge\nrollouts: 2\nagent: {tools: [read_file]}\n")
    command = ["run", spec, *model(endpoint), *model(endpoint, "j", "judge.model"), "model.price={input: 2, output: 2}"]
    page = report(*(project.json(*command, f"agent.protocol={name}")["path"] for name in ("native", "tags")))
    assert lines(page, ".leaderboard tbody th") == [
        "A m agent.protocol=native agent.protocol: native",
        "B m agent.protocol=tags agent.protocol: tags",
    ]
    assert lines(page, "[aria-label^='accuracy against US dollars'] td:last-child") == ["$4.00", "$8.00"]
    assert page.locator("svg[aria-label^='pass@k'] circle").count() == 4
    assert find(page, "needle") == ["0"]
    open_everything(page)
    for run in page.locator(".runs > div").all():
        rollout = run.locator(".rollout").first
        kinds = lines(rollout, ".step > summary .label")
        assert kinds == ["system", "user", "calls", "result", "thinking", "model"]
        assert lines(rollout, "[data-kind=call]") == ["1 calls read_file files needle.txt"]
        assert lines(rollout, "[data-kind=thinking] .cut") == ["10,000 characters left out"]
        assert "I compared the numbers." in rollout.inner_text()
    assert "transcripts of over 50,000 characters are cut" in page.inner_text(".questions .caption")


def test_early_stops_shards_and_runs_with_no_grade_never_pass_for_whole_runs(report, project, serve):
    def reply(request):
        if request.body["model"] == "down":
            return error(400, f"cannot open '{project.path}/my weights/m.bin'")
        return (
            add(request) if request.body["model"] == "good" else chat("no", "length" if number_in(request) else "stop")
        )

    endpoint, spec = serve(reply), project.spec(sums(60))
    good = project.json("run", spec, *model(endpoint, "good"), "needs_tools=true")["path"]
    stopped = project.json("run", spec, *model(endpoint, "bad"), "concurrency=1", "--against", project.path / good)
    shard = project.json("run", spec, *model(endpoint, "good"), "shard=1/2")["path"]
    down = project.json("run", spec, *model(endpoint, "down"), "limit=1", code=3)["path"]
    page = report(stopped["path"], good, shard, down)
    rows = lines(page, ".leaderboard tbody")
    assert "closed-book" in rows[0] and "nothing is graded" in rows[3]
    assert "shard 1/2" in rows[2] and "It has only 30 questions, and is not ranked." in rows[2]
    assert re.match(r"– A bad stopped early bounds 0.0% to \S+ – not ranked", rows[1])
    notes = " ".join(lines(page, ".notice li"))
    low, high = (f"{100 * end:+.1f}" for end in stopped["against"]["interval"])
    assert f"worse than good. The 95% confidence sequence of the difference is {low} to {high} points" in notes
    assert "'m.bin'" in notes
    assert lines(page, "[aria-label=Termination] thead th") == ["Run", "answer", "truncated"]


def test_a_demo_is_headed_as_one_and_copies_are_told_apart_by_folder(report, project, serve):
    demo = f"demo: {{model: {{name: m, base_url: '{serve(add).url}'}}}}\n"
    run = project.json("run", project.spec(sums(2), f"template: match\n{demo}"))["path"]
    shutil.copytree(project.path / "runs", project.path / "copy")
    page = report(run, run.replace("runs", "copy", 1))
    assert lines(page, "h1") == ["spec DEMO"]
    assert lines(page, ".leaderboard tbody th") == ["B m DEMO in runs", "A m DEMO in copy"]


@pytest.mark.parametrize(
    ("target", "message"), [("summary.json", "not an HTML file"), ("out.html", "not the folder of a run")]
)
def test_a_mistake_is_refused_and_nothing_is_written(project, target, message):
    assert message in project("report", "nowhere", "--to", target, code=2).stderr
    assert not list(project.path.iterdir())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("local:/home/me/my models/m.gguf", "local:m.gguf"),
        ("python:/srv/agent.py:ask", "python:agent.py:ask"),
        (r"cannot open 'C:\Users\A B\rows.csv' or \\host\share\x.csv", "cannot open 'rows.csv' or x.csv"),
        ("no file:///home/me/a.txt or /tmp/b.txt, 1/2 done", "no a.txt or b.txt, 1/2 done"),
        ("https://me:hunter2@example.org:80/v1/chat", "https://***@example.org:80/v1/chat"),
        ("Qwen/Qwen3-8B/main, and/or data/x/y.jsonl", "Qwen/Qwen3-8B/main, and/or data/x/y.jsonl"),
    ],
)
def test_names_and_messages_lose_absolute_paths_and_keys(text, shown):
    assert shareable(text) == shown


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ({"content": "a<tool_call>{oops</tool_call>b"}, [("assistant", "a"), ("call", "{oops"), ("assistant", "b")]),
        ({"content": "<think><tool_call>{}</tool_call></think>"}, [("thinking", "<tool_call>{}</tool_call>")]),
        ({"tool_calls": [{"name": "f", "arguments": "{"}]}, [("call", "{")]),
        ({"content": None, "refusal": "No."}, [("assistant", "No.")]),
        ({"role": "user", "content": "<tool_response>\n页\n</tool_response>"}, [("result", "页")]),
    ],
    ids=["unreadable-tag", "call-in-thought", "unreadable-arguments", "refusal", "tagged-result"],
)
def test_a_transcript_shows_what_was_written(message, shown):
    assert [step[:2] for step in steps([{"role": "assistant"} | message])] == shown


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 30_000), max_size=12), st.integers(2_000, 50_000))
def test_texts_fit_their_budget_and_a_cut_accounts_for_every_character(lengths, budget):
    texts, wholes = Texts(budget), [("abc汉😀" * length)[:length] for length in lengths]
    numbers = [texts.add(whole) for whole in wholes]
    assert len(set(numbers)) == len(set(wholes))
    assert sum(min(length, texts.limit) for length in set(lengths)) <= budget
    for whole, number in zip(wholes, numbers, strict=True):
        half = texts.limit // 2
        cut = (whole[:half], len(whole) - 2 * half, whole[-half:])
        assert texts.kept[number] == (cut if len(whole) > texts.limit else whole)


@pytest.mark.parametrize(
    ("ideal", "shown"),
    [
        (["Lima", ["lima", 1.5]], "Lima OR lima OR 1.5"),
        ([{"area": {"side": [2, 2.5]}}, {"stop": {}}], "area:\n  side: [2, 2.5]\nstop: {}"),
        (None, ""),
    ],
)
def test_an_ideal_is_shown_as_text(ideal, shown):
    assert readable(ideal) == shown


@needs_shared
def test_the_four_recorded_gsm8k_models(report, project):
    project.write("gsm8k.yaml", "template: match\ndata: x.jsonl\ngrading: {mode: number, extract: last_number}\n")
    command = ["grade", "gsm8k.yaml", SHARED / "gsm8k/example_model_solutions.jsonl"]
    command.append("data.fields.ideal={{ ground_truth.split('A:')[-1] | trim }}")
    names = [f"{size}_{method}" for method in ("finetuning", "verification") for size in ("6b", "175b")]
    page = report(*(project.json(*command, f"data.fields.prediction={name}.solution")["path"] for name in names))
    assert lines(page, ".leaderboard tbody bdi") == names[::-1]
    page.get_by_label("175b_verification").select_option("wrong")
    expect(page.get_by_role("status")).to_have_text("577 of 1,319 questions")
    page.get_by_label("6b_finetuning").select_option("right")
    expect(page.get_by_role("status")).to_have_text("43 of 1,319 questions")
    page.locator(".question > summary").first.click()
    expect(page.locator(".card h3")).to_have_text([re.compile("175b_verification✗"), re.compile("6b_finetuning✓")])
    assert len({card.bounding_box()["y"] for card in page.locator(".card").all()}) == 1
