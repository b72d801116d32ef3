"""index.html in Chromium. Every test also requires a silent console and no request beyond the file."""

import dataclasses
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from hookmatrix.cli import main
from hookmatrix.reports.commands import repro_arguments
from hookmatrix.reports.folder import write_merged
from hookmatrix.results.merging import read_results
from hookmatrix.results.model import CauseRecord, Definition, Earlier, InstallRecord, Results, Status
from hookmatrix_cell.protocol.outcomes import Kind, Outcome
from support.results import case, cell

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ROWS = "#grid tr[data-line]"
LINK = "https://example.invalid/issues/1"
WRONG = {
    "expected": {"calls": [1, 2], "output": 0.7},
    "observed": {"calls": [2, 1], "output": 0.6999999},
    "observation": {"kind": "silent", "observed": {"calls": [2, 1]}},
}
TORCH = cell(
    "torch_cpu",
    case("fires", topic="forward", summary="A hook fires."),
    case("fires", "differs", "trace", topic="forward", kind=Kind.SILENT, reason="Dropped.", link=LINK, intended=True),
    case("removal", topic="forward"),
    case("order", "fail", topic="order", summary="In order.", traceback="Trace text", output="Printed", **WRONG),
    framework_version="2.13.0",
    packages={"numpy": "2.1.0"},
    timings={"import": 4, "tests": 75},
)
PADDLE = cell("paddle_npu", case("fires", "differs", kind=Kind.RAISES), case("removal"), case("order"))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def real():
    if not (folder := os.environ.get("HOOKMATRIX_TEST_RESULTS")):
        pytest.skip("needs a real run: nox -t cpu, then set HOOKMATRIX_TEST_RESULTS=reports")
    return read_results(Path(folder)).cells


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(20_000)
    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error)))
    page.on("request", lambda request: request.url.startswith("file:") or noise.append(request.url))
    yield page
    page.close()
    assert noise == []


@pytest.fixture
def show(page, tmp_path, monkeypatch):
    """Write a report, open it, and return the CPU seconds that it took to draw."""
    monkeypatch.chdir(tmp_path)

    def show(*cells, **fields):
        write_merged(tmp_path / "out", Results(merged=True, cells=list(cells), **fields))
        seconds = timed(page, lambda: page.goto((tmp_path / "out" / "index.html").as_uri()))
        expect(page.locator("#pending")).to_have_count(0)
        return seconds

    return show


def timed(page, action):
    """The CPU seconds that the page spends on an action. Wall time would also measure the tests beside this one."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    action()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    assert metrics["TaskDuration"] > 0
    return metrics["TaskDuration"]


def names(page):
    return page.locator(f"{ROWS} code").all_text_contents()


def square(page, label):
    return page.get_by_label(label, exact=True).first


def focused(page):
    return page.locator(":focus")


def test_real_run_shows_every_outcome(page, show, real):
    show(*real)
    page.evaluate("{ const more = document.getElementById('later'); while (!more.hidden) more.click(); }")
    cases = [each for one in real for each in one.cases]
    assert sorted(names(page)) == sorted({each.id for each in cases})
    marks = {
        "": len(cases),
        ".pass": sum(each.outcome is Outcome.PASS for each in cases),
        ".silent": sum(each.outcome is Outcome.DIFFERS and each.kind is Kind.SILENT for each in cases),
        ".unexpected": sum(each.outcome.unexpected for each in cases),
    }
    assert {style: page.locator(f"#grid .mark{style}").count() for style in marks} == marks
    assert set(page.locator(".frameworks th").all_text_contents()) == {one.framework for one in real}


def test_real_departure_opens_from_a_link(page, show, real):
    show(*real)
    page.get_by_label("Differences only").check()
    page.locator("#grid .mark:not(.pass, .skipped)").last.click()
    page.reload()
    command = page.locator(".command").text_content()
    ((owner, opened),) = (
        (one, each)
        for one in real
        for each in one.cases
        if command == f"hookmatrix repro out {repro_arguments(one, each)}"
    )
    assert opened.outcome is not Outcome.PASS
    for text in filter(None, (opened.id, opened.summary, opened.reason, owner.framework_version)):
        expect(page.locator("#panel")).to_contain_text(text)
    expect(page.locator("#grid [aria-selected]")).to_be_in_viewport()


def test_ten_times_the_real_run_is_quick(page, show, real):
    def copy(each, n):
        """With texts and values of its own, since the page stores equal ones only once."""
        own = {"summary": f"{each.summary} {n}", "reason": each.reason and f"{each.reason} {n}"}
        return dataclasses.replace(each, id=f"{each.id}_copy{n}", observed={"copy": n, "of": each.observed}, **own)

    def tenfold(one):
        cases = [copy(each, n) for n in range(10) for each in one.cases]
        return dataclasses.replace(one, cases=cases, collected=[each.label for each in cases])

    assert show(*map(tenfold, real)) < 5
    assert Path("out/index.html").stat().st_size < 30_000_000
    assert timed(page, lambda: page.locator("#q").fill("_copy7")) < 1.5
    assert {name[-6:] for name in names(page)} == {"_copy7"}


def test_hundred_thousand_cases_are_drawn_as_needed(page, show):
    def shard(n):
        cases = [
            case(f"C{n}::t{i}", "fail" if (n, i) == (19, 17) else "pass", None, topic=f"C{n}") for i in range(5000)
        ]
        return cell(f"shard{n}", *cases, framework="")

    assert show(*map(shard, range(20))) < 5
    drawn = names(page)
    assert drawn[:2] == ["C19::t17", "t0"]
    assert len(drawn) < 1000
    page.locator("#keys").scroll_into_view_if_needed()
    expect(page.locator(ROWS).nth(len(drawn))).to_be_attached(timeout=20_000)
    page.locator(".square").first.press("Control+End")
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("#panel h2")).to_have_text("C19::t4999")
    expect(page.locator("#grid [aria-selected]")).to_be_in_viewport()


def test_unexpected_comes_first_and_opens_in_full(page, show):
    show(TORCH, PADDLE)
    expect(page.locator("#grid .reason")).to_have_text("torch_cpu · eager")
    assert page.locator(".topic").all_text_contents() == ["Unexpected 1", "forward 2"]
    assert names(page) == ["order", "fires", "removal"]
    square(page, "torch_cpu · eager: fail").click()
    for text in ("In order.", "Trace text", "Printed", "torch 2.13.0", "numpy2.1.0"):
        expect(page.locator("#panel")).to_contain_text(text)
    assert page.locator(".checks .wrong td").all_text_contents() == ["[1, 2]", "[2, 1]"]
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "hookmatrix repro out --cell torch_cpu --case order@eager"

    page.get_by_role("rowheader", name="fires").click()
    expect(page.locator("#panel a")).to_have_attribute("href", LINK)
    expect(page.locator("#panel")).to_contain_text(re.compile(r"Dropped\..*IntendedYes"))
    page.locator(".card", has_text="torch_cpu").click()
    expect(page.locator("#panel")).to_contain_text("Timeimport4.0stests1m15s")


def test_filters_narrow_the_grid_and_own_up_to_hidden_failures(page, show):
    show(TORCH, PADDLE)
    steps = [
        (lambda: page.locator("#q").fill("DROPPED hook"), ["fires"], True),
        (page.get_by_label("Differences only").check, ["order", "fires"], False),
        (page.locator("#legend [value=silent]").click, ["fires"], True),
        (lambda: page.select_option("#framework", "paddle"), ["fires", "removal", "order"], True),
        (lambda: page.select_option("#device", "cpu"), ["order", "fires", "removal"], False),
        (lambda: page.select_option("#mode", "trace"), ["fires"], True),
        (lambda: page.select_option("#topic", "order"), ["order"], False),
    ]
    for act, wanted, hides in steps:
        act()
        assert names(page) == wanted
        page.reload()
        assert names(page) == wanted
        assert ("hide 1 unexpected outcome" in page.locator("#count").text_content()) == hides
        page.get_by_role("button", name="Clear filters").click()


def test_what_did_not_run_never_looks_like_a_pass(page, show):
    show(
        cell("torch_cpu", case("a"), modes_not_run=["trace"], partial=True),
        cell("torch_npu", status=Status.NOT_RUN, reason="no such device"),
        cell("paddle_cpu", case("a"), status=Status.ERROR, reason="killed", collected=["a@eager", "b@eager"]),
        cell("paddle_cuda", case("a"), status=Status.MISSING, stale=True),
        cell("jittor_cpu", case("a", "fail"), experimental=True),
        earlier=[Earlier(id="mindspore_cpu", status=Status.PASSED, stale=True)],
    )
    expect(page.locator("h1")).to_have_text("2 of 5 cells did not pass")
    statuses = ["error", "missing (stale)", "failed (experimental)", "passed (partial)"]
    assert page.locator(".card .status").all_text_contents() == statuses
    expect(page.locator("#cells")).to_contain_text("Not counted, from earlier runs:mindspore_cpu (passed, stale)")
    assert page.locator(ROWS).first.locator(".void").evaluate_all("all => all.map((each) => each.ariaLabel)") == [
        "torch_cpu · trace: mode not run",
        "torch_npu: not-run",
        "paddle_cpu · eager: pass, but the cell is error",
        "paddle_cuda · eager: pass, but the cell is missing (stale)",
    ]
    expect(square(page, "paddle_cpu · eager: no result, but the cell is error")).to_have_text("?")
    square(page, "torch_npu: not-run").click()
    expect(page.locator("#panel")).to_contain_text("no such device")
    page.select_option("#device", "npu")
    expect(page.locator("#count")).to_contain_text("0 of 2 cases. Nothing ran there.")


def test_run_without_cases_says_why(page, show):
    show(cell("torch_cpu", status=Status.ERROR, reason="the build failed\nno space left"))
    expect(page.locator("#grid")).to_be_hidden()
    page.locator(".card").click()
    expect(page.locator("#panel")).to_contain_text("no space left")


def test_pass_does_not_cover_a_failure_of_the_same_name(page, show):
    cases = [case("C::t", outcome, None, topic="C", reason=outcome) for outcome in ("pass", "fail", "pass")]
    show(cell("unit", *cases, framework="", device=""))
    assert names(page) == ["C::t (2)", "t", "t (3)"]
    square(page, "unit: fail").click()
    expect(page.locator("#panel .text")).to_have_text("fail")
    expect(page.locator(".command")).to_have_count(0)


def test_keyboard_alone_is_enough(page, show):
    show(TORCH, PADDLE)
    page.keyboard.press("/")
    page.keyboard.type("eager")
    for _ in range(20):
        if not page.locator(".square:focus").count():
            page.keyboard.press("Tab")
    for key, label in [
        ("ArrowLeft", "torch_cpu · eager: fail"),
        ("ArrowDown", "torch_cpu · eager: pass"),
        ("End", "paddle_npu · eager: differs, raises"),
        ("ArrowLeft", "torch_cpu · trace: differs silently, by design"),
    ]:
        page.keyboard.press(key)
        expect(focused(page)).to_have_attribute("aria-label", label)
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(focused(page)).to_have_text(LINK)
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    expect(focused(page)).to_have_attribute("aria-label", "torch_cpu · trace: differs silently, by design")


LATE = CauseRecord(
    summary="Compiled code ignores new hooks.",
    link="https://example.invalid/issues/117758",
    review="defect",
    evidence="Its manual says that they apply.",
    workaround="Set the guard.",
    script="import torch  # the script",
    versions=[{"torch": ">=2.9"}],
)


def late_hooks(name="torch_cpu", outcome="differs", **fields):
    """A cell in which a defect shows in one mode, beside a design difference."""
    about = {"summary": "A hook applies although the model has been compiled without it.", "source": ["s"]}
    wrong = {} if outcome == "pass" else {"kind": Kind.SILENT, "calls": ["c"]}
    if outcome == "differs":
        wrong |= {"cause": "late", "reason": "Not checked.", "link": LATE.link}
    return cell(
        name,
        case("views", "differs", kind=Kind.RAISES, reason="No change in place.", intended=True),
        case("hook_added_after_the_first_call[forward]", **about),
        case("hook_added_after_the_first_call[forward]", outcome, "inductor", **about, **wrong),
        case("removed_hook_stops"),
        causes={"late": LATE},
        sources={"s": "def test_late(fw): ...", "c": "m1.register_forward_hook(double)"},
        **fields,
    )


def many(count, failing=()):
    return [case(f"row{n:04}", "fail" if n in failing else "pass", topic="all") for n in range(count)]


def wide(cases):
    """Enough columns to fit at 1024 px only while no panel is open."""
    return [cell(f"torch_cpu-{n}", *cases) for n in range(14)]


def top_of(locator):
    return locator.bounding_box()["y"]


@pytest.mark.parametrize(
    ("query", "near"),
    [
        ("forward hook added after compilation", False),
        ("inductor", False),
        ("117758", False),
        ("#117758", False),
        ("guards", False),
        ("torch.compile hook not called", False),
        ("adding hooks zebra", True),
        ("indcutor", True),
    ],
)
def test_search_knows_word_forms_modes_and_issues_and_else_comes_near(page, show, query, near):
    show(late_hooks())
    page.locator("#q").fill(query)
    assert names(page) == ["hook_added_after_the_first_call[forward]"]
    assert ("nearest matches" in page.locator("#count").text_content()) == near
    page.locator("#q").fill("zebra")
    assert names(page) == []


def test_search_finds_whole_words_and_synonyms_and_ranks_them(page, show):
    mentions = case("other", "differs", reason="Recomputation stops.")
    show(cell("torch_cpu", case("input_is_kept"), case("on_the_npu"), mentions, case("recomputed_part")))
    for query, wanted in {"npu": ["on_the_npu"], "gradient checkpointing": ["recomputed_part", "other"]}.items():
        page.locator("#q").fill(query)
        assert names(page) == wanted


def test_the_page_without_a_run_answers_as_lookup_does(page, tmp_path, capsysbinary):
    assert main(["lookup", "--format", "html"]) == 0
    (tmp_path / "known.html").write_bytes(capsysbinary.readouterr().out)
    page.goto((tmp_path / "known.html").as_uri())
    expect(page.locator("h1")).to_have_text("What is known of hooks")
    page.locator("#grid .pass").first.click()
    expect(page.locator(".card, .command")).to_have_count(0)
    page.get_by_role("button", name="Causes").click()
    for query, name in [
        ("torch.compile hook not called", "compiled-code-ignores-new-hooks"),
        ("pytorch gradient checkpointing twice", "recomputation-repeats-a-pre-hook"),
        ("910B", "disclaimed-on-ascend"),  # no case of the recorded run met it
    ]:
        page.locator("#q").fill(query)
        assert name in " ".join(page.locator(".cause").all_text_contents()[:3])
    page.locator(".cause", has_text=name).click()
    expect(page.locator("#panel")).to_contain_text("Evidence")


def test_back_closes_the_square_and_then_undoes_the_filter(page, show):
    show(TORCH, PADDLE)
    page.locator("#q").press_sequentially("fires")
    square(page, "torch_cpu · eager: pass").click()
    square(page, "paddle_npu · eager: differs, raises").click()
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()
    assert names(page) == ["fires"]
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(3)
    expect(page.locator("#q")).to_have_value("")
    page.go_forward()
    expect(page.locator(ROWS)).to_have_count(1)


def test_modes_that_pytest_left_out_show_as_not_run(page, show):
    fields = {"partial": True, "pytest_args": ["--mode", "eager"], "definition": Definition(hash="1")}
    own = fields | {"definition": Definition(hash="2", modes=["eager", "fused"])}
    show(cell("paddle_cpu", case("after_compilation"), **fields), cell("mine_xyz", case("after_compilation"), **own))
    assert page.locator(".square").evaluate_all("all => all.map((each) => each.ariaLabel)") == [
        "paddle_cpu · eager: pass",
        *(f"paddle_cpu · {mode}: mode not run" for mode in ("sot", "ast", "saved")),
        "mine_xyz · eager: pass",
        "mine_xyz · fused: mode not run",
    ]
    assert "modes not run: sot, ast, saved" in Path("out/summary.md").read_text(encoding="utf-8")


def test_a_cell_that_never_started_suggests_no_run(page, show):
    asked = {"modes_not_run": ["inductor"], "installs": [InstallRecord(kind="file", spec="my.whl")], "shard": "1/2"}
    show(cell("torch_cuda", status=Status.ERROR, reason="the build failed", **asked))
    page.locator(".card").click()
    expect(page.locator("#panel")).to_contain_text("the build failed")
    for place in (".card", "#panel"):
        expect(page.locator(place)).not_to_contain_text(re.compile("not run|inductor|Installed|Seed| ran "))


def test_an_unsupported_square_names_the_missing_api_calmly(page, show):
    missing = {"expected": {}, "observed": {"(missing)": "prepend="}, "observation": {"missing": "prepend="}}
    control = {"expected": {"output": 1}, "observed": {"output": 2}, "failed_control": "autocast"}
    show(cell("paddle_cpu", case("a", "unsupported", **missing), case("b", "unsupported", **control)))
    page.locator(".square").first.click()
    expect(page.locator("#panel")).to_contain_text("Missing APIprepend=")
    expect(page.locator(".checks")).to_have_count(0)
    page.locator(".square").last.click()
    expect(page.locator("#panel")).to_contain_text("Fails without any hookautocast")
    expect(page.locator(".checks")).to_be_visible()
    expect(page.locator(".wrong")).to_have_count(0)


def test_closing_a_square_keeps_the_place(page, show):
    page.set_viewport_size({"width": 1024, "height": 700})
    show(*wide(many(120)))
    row = page.locator(ROWS, has_text="row0080")
    row.scroll_into_view_if_needed()
    before = top_of(row)
    row.locator(".square").first.click()
    expect(page.locator("#scroller")).to_have_class("scrolls")
    assert top_of(row) == pytest.approx(before, abs=2)
    page.get_by_label("Close").click()
    expect(page.locator("#scroller")).not_to_have_class("scrolls")
    assert top_of(row) == pytest.approx(before, abs=2)


@pytest.mark.parametrize("cells", [wide, lambda cases: [cell("torch_cpu", *cases)]], ids=["wide", "narrow"])
def test_results_of_a_search_start_at_their_top(page, show, cells):
    page.set_viewport_size({"width": 360, "height": 700})
    show(*cells(many(150)))
    page.locator(ROWS, has_text="row0120").scroll_into_view_if_needed()
    page.locator("#q").fill("row00")
    expect(page.locator(ROWS).first).to_be_in_viewport(ratio=0.3)
    page.locator("#q").evaluate("(box) => box.scrollIntoView({block: 'end'})")
    page.locator("#q").fill("row01")
    expect(page.locator(ROWS).first).to_be_in_viewport(ratio=0.3)


def test_failures_stay_when_a_link_leads_to_a_late_row(page, show):
    show(cell("torch_cpu", *many(1000, failing={3, 500})))
    page.goto(f"{page.url}#cell=torch_cpu&case=row0900&in=eager")
    expect(page.locator("#grid [aria-selected]")).to_be_in_viewport()
    assert names(page)[:3] == ["row0003", "row0500", "row0800"]
    page.locator("#earlier").click()
    assert names(page)[:3] == ["row0003", "row0500", "row0600"]


def test_legend_search_and_panel_follow_the_framework(page, show):
    show(TORCH, PADDLE)
    square(page, "torch_cpu · eager: fail").click()
    page.select_option("#framework", "torch")
    expect(page.locator("#panel")).to_be_visible()
    page.select_option("#framework", "paddle")
    expect(page.locator("#panel")).to_be_hidden()
    legend = page.locator("#legend button:visible").all_text_contents()
    assert legend == ["rdiffers, raises 1", "✓pass 2", "not reviewed 1"]
    page.locator("#q").fill("dropped")
    assert names(page) == []


def test_a_square_opens_its_cause_and_its_source(page, show):
    show(late_hooks())
    square(page, "torch_cpu · inductor: differs silently").click()
    for text in (LATE.summary, "defect · late", LATE.evidence, LATE.workaround, "torch >=2.9", LATE.script):
        expect(page.locator("#panel")).to_contain_text(text)
    expect(page.locator("#panel details")).to_contain_text(["def test_late", "m1.register_forward_hook"])


def test_the_view_by_cause_has_defects_first_and_leads_to_the_cases(page, show):
    show(late_hooks())
    page.get_by_role("button", name="Causes").click()
    expect(page.locator("#listing h2")).to_contain_text(["Defects", "Design differences"])
    expect(page.locator(".cause")).to_contain_text([LATE.summary, "No change in place."])
    page.locator(".cause").first.click()
    page.reload()
    expect(page.locator("#panel .script")).to_have_text(LATE.script)
    page.get_by_role("button", name="Show 1 case").click()
    assert names(page) == ["hook_added_after_the_first_call[forward]"]
    page.get_by_role("button", name="Clear filters").click()
    page.locator("#legend [value=design]").click()
    assert names(page) == ["views"]


def test_versions_are_in_order_and_their_changes_have_a_view(page, show):
    show(
        late_hooks("torch_cpu", framework_version="2.10.0"),
        late_hooks("torch_cpu-2.8.0", "pass", framework_version="2.8.0"),
        late_hooks("torch_cpu-2.9.0", "fail", framework_version="2.9.0"),
    )
    assert page.locator(".devices th").all_text_contents() == ["cpu2.8.0", "cpu2.9.0", "cpu2.10.0"]
    page.get_by_role("button", name="Between versions").click()
    assert page.locator("#listing .state").all_text_contents() == ["no", "yes", "yes"]
    expect(page.locator("#listing tbody")).to_contain_text("appeared between 2.8.0 and 2.9.0")
    expect(page.locator("#count")).to_contain_text("1 unexpected outcome")
    page.locator("#listing tbody button").click()
    assert page.locator("#panel .state").all_text_contents() == ["no", "yes", "yes"]


def test_only_a_review_makes_a_defect(page, show):
    records = {
        "broken": {"review": "defect", "evidence": "It crashes."},
        "old": {"intended": False},
        "theirs": {"review": "defect", "evidence": "It leaks.", "library": "peft"},
        "open": {"review": "unlike-torch", "evidence": "Its docs are silent."},
        "said": {"review": "documented", "evidence": "Its docs say so."},
        "meant": {"intended": True},
    }
    causes = {name: CauseRecord(summary=name, **fields) for name, fields in records.items()}
    show(cell("torch_cpu", *(case(name, "differs", cause=name) for name in causes), causes=causes))
    tally = "1 defect, 1 not reviewed, 1 in a library, 1 no promise, 1 documented and 1 design difference"
    expect(page.locator(".card")).to_contain_text(tally)
    page.locator("#legend [value=defect]").click()
    assert names(page) == ["broken"]
    page.goto(f"{page.url.partition('#')[0]}#tab=causes")
    headings = ["Defects", "Not reviewed", "In a library", "No promise", "Documented", "Design differences"]
    expect(page.locator("#listing h2")).to_contain_text(headings)
    expect(page.locator(".cause")).to_contain_text(list(causes))


@pytest.mark.parametrize(
    ("control", "message", "is_related"),
    [("gradients", "no kernel", False), ("autocast", "out of memory", False), ("autocast", "no kernel", True)],
)
def test_an_error_takes_a_cause_only_from_the_same_failed_control(page, show, control, message, is_related):
    raised = {"exception": "RuntimeError", "message": "no kernel"}
    known = case("a", "unsupported", cause="late", failed_control="autocast", observation=raised)
    broken = case("a", "error", failed_control=control, observation=raised | {"message": message})
    show(cell("torch_cpu", known, causes={"late": LATE}), cell("torch_cpu-new", broken))
    square(page, "torch_cpu-new · eager: error").click()
    assert (LATE.summary in page.locator("#panel").text_content()) == is_related


def test_unknown_failures_are_grouped_by_their_symptom(page, show):
    def raises(name, text):
        return case(name, "fail", kind=Kind.RAISES, observed={"(raised)": text})

    silent = [case(name, "fail", kind=Kind.SILENT, **WRONG) for name in ("a[3]", "c", "d")]
    raising = [raises("a[1]", "KeyError: size 3"), raises("b", "KeyError: size 12"), raises("a[2]", "OSError: full")]
    show(cell("torch_cpu", *silent, *raising))
    page.get_by_role("button", name="Causes").click()
    symptoms = ["A wrong result, with no error, in eager mode: calls.", "Raises KeyError: size N", "Raises OSError"]
    expect(page.locator(".cause")).to_contain_text(symptoms)
    assert page.locator(".cause .tally").all_text_contents() == ["✕3", "✕2", "✕1"]


def test_a_case_that_did_not_run_is_not_shown_as_unchanged(page, show):
    old = late_hooks(framework_version="2.9.0")
    others = [each for each in old.cases if each.mode == "eager"]
    show(old, cell("torch_cpu-2.10.0", *others, framework_version="2.10.0"))
    page.get_by_role("button", name="Between versions").click()
    expect(page.locator("#listing h2")).to_contain_text("0 causes changed · 1 could not be compared in full")
    assert page.locator("#listing .state").all_text_contents() == ["yes", "?"]
    expect(page.locator("#listing tbody")).to_contain_text("1 case not judged in 2.10.0")


@pytest.mark.parametrize("version", ["2.9.0", "2.10.0"])
def test_a_change_that_came_with_an_install_is_not_put_down_to_the_release(page, show, version):
    patched = {"framework_version": version, "installs": [InstallRecord(kind="file", spec="patch.whl")]}
    show(late_hooks("torch_cpu", "pass", framework_version="2.9.0"), late_hooks("torch_cpu-patched", **patched))
    page.get_by_role("button", name="Between versions").click()
    story = f"appeared between 2.9.0 and {version} + patch.whl, but what --install added differs"
    expect(page.locator("#listing tbody")).to_contain_text(story)


@pytest.mark.parametrize(("own", "links"), [(None, [LATE.link]), (LATE.link, [LATE.link]), (LINK, [LINK, LATE.link])])
def test_a_square_has_the_link_of_its_cause(page, show, own, links):
    show(cell("torch_cpu", case("a", "unsupported", cause="late", link=own), causes={"late": LATE}))
    page.locator(".square").click()
    expect(page.locator("#panel a")).to_have_text(links)


def test_a_filter_in_force_is_never_hidden(page, show):
    show(late_hooks())
    address = page.url
    for key, value in {"framework": "paddle", "device": "cpu", "mode": "trace", "topic": "gone"}.items():
        page.goto(f"{address}#{key}={value}")
        expect(page.locator(f"#{key}")).to_be_visible()
        expect(page.locator(f"#{key}")).to_have_value(value)
    for view, note in {"tab=causes&of=torch/late": LATE.summary, "of=torch/gone": "torch/gone"}.items():
        page.goto(f"{address}#{view}")
        expect(page.locator("#count")).to_contain_text(f"Only the cause: {note}")


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_outcome_has_its_own_legible_glyph(page, show, scheme):
    page.emulate_media(color_scheme=scheme)
    cases = [case(each.value, each.value) for each in Outcome] + [case(k.value, "differs", kind=k) for k in Kind]
    show(cell("torch_cpu", *cases))
    assert len(set(page.locator("#grid .mark").all_text_contents())) == len(cases)
    pairs = page.locator("body, h1, small, #grid .mark").evaluate_all(
        """all => all.map((element) => {
            let behind = element;
            while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentNode;
            return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
        })"""
    )
    assert (luminance(pairs[0][1]) < 0.1) == (scheme == "dark")
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_narrow_screen_scrolls_only_the_grid(page, show):
    page.set_viewport_size({"width": 360, "height": 700})
    show(*(dataclasses.replace(TORCH, id=f"torch_cpu-{n}") for n in range(8)))
    expect(page.locator("#scroller")).to_have_class("scrolls")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#grid .unexpected").last.click()
    assert page.locator("#panel").evaluate("(panel) => [panel.offsetWidth, panel.scrollWidth]") == [360, 360]
    page.get_by_label("Close").click()
    expect(focused(page)).to_be_in_viewport()
    expect(page.locator(f"{ROWS} th").first).to_be_in_viewport()


@pytest.mark.parametrize(
    "text",
    [
        "</script><img src=x onerror=alert(1)><!--<script>",
        "javascript:alert(1)",
        "__proto__",
        '-a\'b "$(echo no)" `echo no` &cell=x#%zz é',
        "a\nb\x1b[2J\u202e'\\ é",
    ],
)
def test_text_stays_text(page, show, text):
    fields = dict.fromkeys(("topic", "summary", "reason", "link", "traceback", "output", "file"), text)
    failure = case(text, "fail", text, expected={text: text}, observed={text: [text]}, **fields)
    hostile = cell(text, failure, framework=text, device=text, reason=text, packages={text: text}, timings={text: 1})
    show(hostile)
    page.locator(".square").click()
    page.reload()
    assert page.locator("#panel h2").text_content() == text
    assert page.locator(".checks tbody th").text_content() == f"{text} ≠ differs"
    assert page.locator("img, a").count() == 0
    command = page.locator(".command").text_content()
    assert command == f"hookmatrix repro out {repro_arguments(hostile, failure)}"
    echoed = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True).stdout
    assert echoed.decode().split("\0")[-2].removeprefix("--case=") == failure.label


def test_policy_lets_nothing_else_run(browser, tmp_path):
    write_merged(tmp_path, Results(merged=True, cells=[TORCH]))
    path = tmp_path / "index.html"
    path.write_bytes(path.read_bytes().replace(b"</body>", b"<script>document.title = 'ran'</script></body>"))
    with browser.new_page() as page:
        page.goto(path.as_uri())
        assert names(page) == ["order", "fires", "removal"]
        assert page.title() == "1 of 1 cell did not pass · hookmatrix"
