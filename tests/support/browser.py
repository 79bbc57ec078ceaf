"""The console in a real browser, which notes all that it asks for and complains of."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_PATIENCE_MS = 30_000


@contextmanager
def chromium():
    """It keeps an event loop running in this thread, so it must end before any async test."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium is not installed: run scripts/install-servers"
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def _with_any_count(name):
    """A label may show a count of troubles, such as those that an earlier test has left."""
    return re.compile(rf"^{re.escape(name)}(\s*\d+)?$")


class Console:
    def __init__(self, browser, link):
        self.origin = link.partition("/console/")[0]
        self.requests, self.errors, self.expected = [], [], []
        size = {"width": 1280, "height": 800}
        self.context = browser.new_context(viewport=size, ignore_https_errors=True)
        self.page = page = self.context.new_page()
        page.set_default_timeout(_PATIENCE_MS)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.goto(link)
        self.main = page.get_by_role("main")
        expect(self.main.get_by_role("heading", level=1)).to_be_visible()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        assert not [url for url in self.requests if not url.startswith(f"{self.origin}/")]
        errors = [text for text in self.errors if not any(one in text for one in self.expected)]
        assert not errors, errors

    def expect_refusal(self, status):
        """The browser itself logs each reply that is not a success."""
        self.expected.append(f"the server responded with a status of {status}")

    def go(self, page, **query):
        self.page.evaluate(
            """address => location.hash === address || new Promise(done => {
                addEventListener("hashchange", () => done(), {once: true});
                location.hash = address;
            })""",
            f"#/{page}" + (f"?{urlencode(query)}" if query else ""),
        )

    def button(self, name):
        return self.main.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.main.get_by_label(label, exact=True)

    def text(self, label="Rule"):
        """An editor's whole text. The page holds only the lines that are in view."""
        return self.main.locator(f"code-editor[label={label}]").evaluate("node => node.value")

    def write(self, text, label="Rule"):
        self.field(label).press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def follow(self, name):
        self.page.get_by_role("link", name=_with_any_count(name)).first.click()

    def tab(self, name):
        return self.main.get_by_role("tab", name=name, exact=True)

    def row(self, name):
        return self.main.get_by_role("row").filter(has_text=name)

    def answer(self, words):
        self.page.get_by_role("dialog").get_by_role("button", name=words, exact=True).click()

    def shows(self, text):
        expect(self.main).to_contain_text(text, use_inner_text=True)

    def calls(self):
        """The paths that it has asked of the API."""
        paths = (urlsplit(url).path.partition("/api/v1/")[2] for url in self.requests)
        return list(filter(None, paths))

    def overflow(self):
        return self.page.evaluate("document.documentElement.scrollWidth - innerWidth")
