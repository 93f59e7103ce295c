"""The page in a real browser, with no network."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import syllabi as sy
from report.synthetic import write_toy_study
from syllabi.report import write_report

HOSTILE = "</script><img src=x onerror=alert(1)>\"']+{{7*7}}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


def visit(browser, path):
    """The page, and everything that it said or asked for which it should not have."""
    address, faults = path.as_uri(), []
    page = browser.new_context(offline=True).new_page()
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r))
    page.goto(address, timeout=120_000)
    page.wait_for_selector("body.drawn", timeout=120_000)
    return page, faults


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    syllabuses = {"__proto__": sy.Uniform(), HOSTILE: sy.LookBack(sy.AtMost("errors", 1))}
    folder = write_toy_study(tmp_path_factory.mktemp("study"), syllabuses, seeds=2, steps=200)
    # The page alone, as when it is sent to a colleague.
    return visit(
        browser, write_report(folder).path.rename(tmp_path_factory.mktemp("sent") / "a.html")
    )


@pytest.mark.parametrize(("groups", "steps"), [(1, 4), (3, 4), (12, 4), (3, 1)])
def test_every_group_has_its_marks_in_every_chart(browser, tmp_path, groups, steps):
    lines = ["env,method,seed,step,loss"] + [
        f"env{env},{method},{seed},{step},{(scale + seed + env) / step}"
        for env in range(groups)
        for method, scale in [("baseline", 20), ("ours", 10)]
        for seed in range(3)
        for step in range(1, steps + 1)
    ]
    (tmp_path / "c.csv").write_text("\n".join(lines))
    page, faults = visit(browser, write_report(tmp_path / "c.csv", by="env").path)
    charts = page.locator(".chart svg").all()
    assert len(charts) == (2 if steps > 1 else 1)  # final scores have no curves
    assert all(chart.bounding_box()["height"] > 60 * (groups // 2 or 1) for chart in charts)
    assert page.locator("#curves .mark-line.role-mark path").count() == 2 * groups * (steps > 1)
    assert page.locator("#runs .mark-symbol.role-mark path").count() == 6 * groups
    assert faults == []


def test_every_chart_draws_and_the_console_is_clean(opened):
    page, faults = opened
    charts = page.locator(".chart").all()
    assert len(charts) == 3 + 1 + 1 + 2 + 1
    for chart in charts:
        assert chart.locator("svg .role-mark > *").count() >= 4
    assert page.locator("#tasks .mark-symbol.role-mark path").count() == 2 * 6  # promotions
    assert page.locator("#generalisation .mark-symbol.role-mark path").count() == 2 * 2 * 2 * 2
    assert faults == []


@pytest.mark.parametrize(
    ("button", "title"),
    [("Steps", "Training steps"), ("Seconds", "Seconds"), ("Compute", "Compute")],
)
def test_the_axis_switch_changes_curves_and_tables(opened, button, title):
    page, faults = opened
    page.locator("#curves").get_by_role("button", name=button).click()
    (chart,) = page.locator("#curves svg:visible").all()
    assert title in chart.locator(".role-axis-title").all_text_contents()
    assert button.lower() in page.locator("#results caption:visible").first.inner_text()
    assert page.locator("[aria-pressed=true]").all_inner_texts() == [button] * 2
    assert faults == []


def test_the_legend_picks_out_a_syllabus(opened):
    page, faults = opened
    chart = page.locator("#curves svg:visible")
    chart.locator(".role-legend-label").first.click(force=True)
    faded = chart.locator(".mark-line path[stroke-opacity='0.12']")
    faded.first.wait_for(state="attached")
    assert (faded.count(), faults) == (2, [])


def test_labels_stay_text(opened):
    page, _ = opened
    assert HOSTILE in page.locator("#results tbody:visible").first.inner_text()
    assert page.locator("main img").count() == 0
    legend = page.locator("#curves svg:visible .role-legend-label").all_text_contents()
    assert legend[0] == "__proto__"
    assert legend[1].startswith(HOSTILE[:20])


def test_the_page_and_its_tables_fit_a_phone(opened):
    page, _ = opened
    page.set_viewport_size({"width": 390, "height": 800})
    widths = page.locator("html, .results:visible").evaluate_all("x => x.map(e => e.scrollWidth)")
    page.set_viewport_size({"width": 1280, "height": 720})
    assert len(widths) == 3
    assert max(widths) <= 390


def test_one_sentence_and_the_curves_come_first_and_the_study_last(opened):
    sections = opened[0].locator("section").all()
    assert [s.get_attribute("id") for s in sections[:2]] == ["verdict", "curves"]
    assert sections[0].inner_text().startswith("Too few seeds to name a winner")
    assert sections[0].locator("li").count() == 0
    assert "training.steps\n200" in sections[-1].inner_text()
    assert '"share": 0.1' in sections[-1].inner_text()  # a default of LookBack's
    assert "9.9.9" in sections[-1].inner_text()
