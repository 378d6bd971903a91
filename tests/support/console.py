"""A person at the console, in Chromium."""

import csv
import io
import re

from axe_playwright_python.base import AXE_SCRIPT, AxeResults
from playwright.sync_api import expect

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
# Chromium logs every answer with such a status, which is how a form comes back with a question.
_REFUSAL = re.compile(r"the server responded with a status of 4\d\d")
# Contrast takes more than half of axe's time, and depends only on a text's look: its colour, size
# and backgrounds. So that rule runs on one text of each look that has not passed it yet.
_AUDIT = """async (passed) => {
  const looks = new Map(), known = new Set(passed);
  for (const each of document.body.querySelectorAll("*")) {
    const hasText = [...each.childNodes].some((x) => x.nodeType === x.TEXT_NODE && x.data.trim());
    if (!(hasText || each.matches("input, select")) || !each.checkVisibility()) continue;
    const {color, fill, fontSize, fontWeight} = getComputedStyle(each);
    const look = [each.tagName, each.className.baseVal ?? each.className];
    look.push(color, fill, fontSize, fontWeight);
    for (let above = each; above; above = above.parentElement) {
      const {backgroundColor: ground, opacity} = getComputedStyle(above);
      if (ground !== "rgba(0, 0, 0, 0)" || opacity < 1) look.push(ground, opacity);
    }
    if (!known.has(look.join())) looks.set(look.join(), each);
  }
  const options = {resultTypes: ["violations"], preload: false};
  const {violations} = await axe.run({...options, rules: {"color-contrast": {enabled: false}}});
  const [texts, unsettled] = [[...looks.values()], new Set()];
  if (texts.length) {
    const contrast = {preload: false, elementRef: true, runOnly: "color-contrast"};
    const found = await axe.run(texts, contrast);
    for (const node of found.incomplete.flatMap((x) => x.nodes)) unsettled.add(node.element);
    for (const node of found.violations.flatMap((x) => x.nodes)) delete node.element;
    violations.push(...found.violations);
  }
  const settled = [...looks].filter(([, each]) => !unsettled.has(each) || each.closest("svg"));
  return {violations, looks: settled.map(([look]) => look)};
}"""
_looks_that_passed = []


def watched_tab(context):
    """A browser tab that lists the addresses it `requested` and the `errors` that it logged."""
    tab = context.new_page()
    tab.requested, tab.errors = [], []
    context.on("request", lambda request: tab.requested.append(request.url))
    tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    return tab


def as_file(name, content):
    """From a polars frame, text or bytes."""
    content = content.write_csv() if hasattr(content, "write_csv") else content
    buffer = content.encode() if isinstance(content, str) else content
    return {"name": name, "mimeType": "application/octet-stream", "buffer": buffer}


class Person:
    """`clicks` counts what a mouse would have to do."""

    def __init__(self, tab, server, screen=DESKTOP):
        self.tab, self.server, self.clicks = tab, server, 0
        self.main = tab.get_by_role("main")
        tab.set_viewport_size(screen)

    def sign_in(self, key=None):
        self.go("/")
        self.type("API key", key or self.server.installation.key)
        self.tab.keyboard.press("Enter")
        expect(self.tab.get_by_role("button", name="Sign out")).to_be_visible()
        return self

    def go(self, path):
        return self.tab.goto(self.server.url + path)

    def click(self, name):
        link, button = (self.main.get_by_role(role, name=name) for role in ("link", "button"))
        self.clicks += 1
        link.or_(button).first.click()

    def unfold(self, title):
        self.clicks += 1
        self.main.locator("summary", has_text=title).first.click()

    def field(self, label):
        return self.main.get_by_label(label, exact=True)

    def type(self, label, text):
        self.field(label).fill(str(text))

    def choose(self, label, option):
        """The newest file of a name is the first in its list."""
        select = self.field(label).last
        value = select.locator("option", has_text=re.compile(rf"^{re.escape(option)}($| \(|:)"))
        self.clicks += 2
        with self.tab.expect_response(lambda answer: answer.request.method == "POST") as refresh:
            select.select_option(value.first.get_attribute("value"))
        refresh.value.finished()
        self.waits_for_the_form()

    def waits_for_the_form(self):
        """Until the script has brought its answers back, or its choices up to date."""
        self.tab.wait_for_load_state()
        self.tab.locator("body:not([data-refreshing])").wait_for(timeout=60_000)

    def box(self, group, option):
        own = self.main.get_by_role("group", name=group)
        named = self.tab.locator("bdi").get_by_text(option, exact=True)
        return own.locator("label", has=named).locator("input")

    def tick(self, group, option, ticked=True):
        self.clicks += 1
        self.box(group, option).set_checked(ticked)

    def upload(self, *files):
        self.clicks += 1
        self.field("Files").set_input_files(list(files))
        self.click("Upload")

    def download(self, name):
        with self.tab.expect_download() as started:
            self.click(name)
        text = started.value.path().read_text(encoding="utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    def sees(self, text):
        expect(self.main).to_contain_text(text, timeout=60_000)

    def inspects(self, text):
        """Waits for the text. The page must then be accessible, fit the screen and be quiet."""
        self.sees(text)
        self._inspect()

    def inspects_at_both_widths(self):
        for screen in (PHONE, DESKTOP):
            self.tab.set_viewport_size(screen)
            self._inspect()

    def _inspect(self):
        self.waits_for_the_form()
        if not self.tab.evaluate("'axe' in window"):
            self.tab.evaluate(AXE_SCRIPT)
        found = self.tab.evaluate(_AUDIT, _looks_that_passed)
        assert not found["violations"], AxeResults(found).generate_report()
        _looks_that_passed.extend(found["looks"])
        page = "document.documentElement"
        assert self.tab.evaluate(f"{page}.scrollWidth <= {page}.clientWidth")
        assert [error for error in self.tab.errors if not _REFUSAL.search(error)] == []
        inside = (f"{self.server.url}/", f"blob:{self.server.url}/", "data:")
        assert [each for each in self.tab.requested if not each.startswith(inside)] == []
