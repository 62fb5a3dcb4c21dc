"""The console as a technician uses it."""

import csv
import os
import re
import signal
import subprocess
from pathlib import Path

from conftest import PASSWORD, eventually
from playwright.sync_api import expect

RULES = Path(__file__).parents[2] / "docs/alerts.yml"


def go_to(page, view):
    page.get_by_role("link", name=view).tap()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).tap()


def is_told(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def undo(page, what):
    press(page, "Undo last change")
    expect(page.locator("#question")).to_contain_text(what)
    press(page, "Undo")
    is_told(page, "as they were")


def ask(page, line, path):
    return eventually(path, lambda: (answer := page.request.get(line.url + path)).ok and answer)


def next_verdicts(page, line, count):
    """How many of the next ripe fruit are judged intact and cracked, once those on their way have passed."""

    def after(start, more):
        def ledger():
            now = ask(page, line, "api/status").json()["status"]["ledger"]
            return now["intact"] + now["cracked"] >= start["intact"] + start["cracked"] + more and now

        return eventually("more fruit", ledger)

    first = after(after({"intact": 0, "cracked": 0}, 0), 10)
    last = after(first, count)
    return last["intact"] - first["intact"], last["cracked"] - first["cracked"]


def test_a_wrong_password_shows_nothing(visitor, line):
    visitor.get_by_label("Password").fill("green and hard")
    press(visitor, "Sign in")
    expect(visitor.get_by_role("alert")).to_have_text("That is not the password.")
    assert visitor.request.get(line.url + "api/status").status == 401

    visitor.get_by_label("Password").fill(PASSWORD)
    press(visitor, "Sign in")
    press(visitor, "Sign out")
    expect(visitor.get_by_label("Password")).to_be_visible()
    assert visitor.request.get(line.url + "api/status").status == 401


def test_the_live_view_shows_fruit_and_says_when_it_is_not_live(page, line):
    expect(page.locator("#picture-note")).to_be_hidden()
    expect(page.locator("#focus")).to_have_text(re.compile(r"\d"))
    expect(page.locator("#lanes tbody tr")).to_have_count(2)
    expect(page.locator("#sorted")).to_contain_text("Cracked → reject")
    expect(page.locator("#latency")).to_have_text(re.compile(r"\d"))
    has_a_cracked_tag = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xff1e30e0).length > 1000;
    }"""
    eventually("a cracked fruit in the picture", lambda: page.locator("#picture").evaluate(has_a_cracked_tag))

    line.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#state-name")).to_have_text("No answer from the sorter")
        expect(page.locator("#picture-note")).to_contain_text("Not live")
    finally:
        line.process.send_signal(signal.SIGCONT)
    expect(page.locator("#state-name")).not_to_contain_text("No answer")
    expect(page.locator("#picture-note")).to_be_hidden()


def test_the_threshold_changes_the_file_and_the_verdicts_and_is_undone(page, line):
    before = line.file.read_text()
    go_to(page, "Tune")
    expect(page.locator("#scores-title")).to_contain_text(re.compile(r"last \d\d"))
    slider = page.get_by_role("slider").bounding_box()
    middle = slider["y"] + slider["height"] / 2
    page.mouse.move(slider["x"] + slider["width"] / 2, middle)
    page.mouse.down()
    page.mouse.move(0, middle, steps=4)
    page.mouse.up()
    expect(page.locator("#proposed")).to_have_text("\N{MINUS SIGN}2.00")
    expect(page.locator("#movers-title")).to_have_text(
        re.compile(r"[1-9]\d* of \d+ fruit would change bins and be rej")
    )
    expect(page.locator("#cost tbody tr").last).to_contain_text("100.0%")
    eventually("their pictures", lambda: page.locator("#movers img").first.evaluate("image => image.naturalWidth"))
    assert line.file.read_text() == before

    press(page, "Apply")
    is_told(page, "The threshold is now")
    assert line.file.read_text() == before.replace("-0.15", "-2.0")
    assert next_verdicts(page, line, 6)[0] == 0

    undo(page, "the change of threshold to -2")
    expect(page.locator("#proposed")).to_have_text("\N{MINUS SIGN}0.15")
    expect(page.get_by_role("button", name="Undo last change")).to_be_disabled()
    assert line.file.read_text() == before
    assert next_verdicts(page, line, 8)[0] > 0


def test_labels_are_corrected_and_taught(page, line):
    def references():
        return re.search(r'references_sha256="(\w+)"', ask(page, line, "metrics").text())[1]

    before, shipped = line.file.read_text(), references()
    go_to(page, "Review")
    expect(page.get_by_role("button", name="Teach…")).to_be_disabled()
    cards = page.locator("#gallery figure")
    for shown, grade, label in ("Rejected", "Cracked", "Intact"), ("Borderline", "Intact", "Cracked"):
        url = f"api/gallery?show={shown.lower()}"
        eventually(grade, lambda: ask(page, line, url).text().count(f'"grade":"{grade.lower()}"') >= 2)  # noqa: B023
        with page.expect_response(line.url + url):
            press(page, shown)
        for nth in range(2):
            card = cards.filter(has=page.get_by_alt_text(f"judged {grade}")).nth(nth)
            press(card, label)
            expect(card).to_contain_text(f"Marked as {label.lower()}")
    expect(page.locator("#corrections")).to_have_text("Corrected so far: 2 cracked, 2 intact.")

    press(page, "Teach…")
    expect(page.locator("#lesson tbody")).to_contain_text(re.compile(r"Cracked fruit caught.*0 of 2.*of 2"))
    press(page, "Discard")
    assert (line.file.read_text(), references()) == (before, shipped)

    press(page, "Teach…")
    press(page, "Use what was taught")
    is_told(page, "now uses what was taught")
    assert Path(re.search(r'references = "(.+)"', line.file.read_text())[1]).is_file()
    eventually("the new references", lambda: references() != shipped)

    undo(page, "the lesson")
    eventually("the shipped references", lambda: references() == shipped)
    assert line.file.read_text() == before

    press(page, "Clear all marks")
    press(page, "Clear them")
    expect(page.get_by_role("button", name="Teach…")).to_be_disabled()


def test_a_lot_named_script_is_run_and_reported(page, line):
    name = "<script>alert(1)</script>"
    go_to(page, "Lots")
    page.get_by_label("Lot name").fill(name)
    press(page, "Start lot")
    expect(page.locator("#lot-now")).to_have_text(name)
    expect(page.locator("#open-lot-note")).to_contain_text(re.compile(r"^[1-9]\d* fruit"))
    press(page, "End lot")
    expect(page.locator("#question")).to_contain_text(name)
    press(page, "End it")
    is_told(page, "has ended")
    expect(page.locator("#open-lot")).to_have_text("None")

    lot = page.locator("#history tbody tr", has_text=name)
    fruit = lot.locator("td").nth(1).inner_text()
    with page.expect_download() as download:
        lot.get_by_role("link", name="CSV").tap()
    rows = list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert {row["lot"] for row in rows} == {name}
    assert sum(int(row["fruit"]) for row in rows) == int(fruit) > 0

    with page.context.expect_page() as report:
        lot.get_by_role("link", name="Print").tap()
    expect(report.value.locator("body")).to_contain_text(name)
    assert report.value.locator("script").count() == 0
    assert page.locator("script").count() == 1


def test_a_recipe_is_saved_left_and_removed(page, line):
    name = '<img src=x> "Plum" \\'
    go_to(page, "Recipes")
    page.get_by_label("Recipe name").fill(name)
    press(page, "Save recipe")
    is_told(page, "is saved")
    expect(page.locator("#recipe-now")).to_have_text(name)
    promtool("check", "metrics", given=ask(page, line, "metrics").text())

    press(page.locator("article", has_text="No recipe"), "Use")
    is_told(page, "Sorting with no recipe")
    press(page.locator("article", has_text=name), "Remove")
    press(page.locator("#question"), "Remove")
    expect(page.locator("article")).to_have_count(1)
    assert "Plum" not in line.file.read_text()


def test_every_view_fits_a_tablet_and_a_phone_with_room_for_a_finger(page):
    too_small = """() => [...document.querySelectorAll("button, a, input")]
        .filter((it) => it.offsetParent && Math.min(it.offsetWidth, it.offsetHeight) < 44).map((it) => it.outerHTML)"""
    for width in 1024, 768, 390:
        page.set_viewport_size({"width": width, "height": 768})
        for view in "Live", "Tune", "Review", "Recipes", "Lots":
            go_to(page, view)
            expect(page.locator(f"#view-{view.lower()}")).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (view, width)
            assert page.evaluate(too_small) == []


def promtool(*words, given=None):
    subprocess.run([os.environ.get("PROMTOOL", "promtool"), *words], input=given, text=True, check=True)


def test_promtool_accepts_the_metrics_and_the_rules(page, line):
    metrics = ask(page, line, "metrics").text()
    promtool("check", "metrics", given=metrics)
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
    used = {name.removesuffix("_bucket") for name in re.findall(r"culler_\w+", RULES.read_text())}
    assert used <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
