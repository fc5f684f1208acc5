"""What a reader's browser must find on every built page."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from shutil import which
from urllib.parse import unquote, urlsplit

from playwright.sync_api import sync_playwright

PHONE = {"width": 375, "height": 740}

UNDESCRIBED = """() => [...document.querySelectorAll('article img, article .cell_output svg:not([role=img] *)')]
    .filter(e => !e.closest('button, mjx-container, [aria-hidden=true]'))
    .filter(e => e.tagName == 'IMG' ? !e.alt.trim() || /\\.(png|svg|jpe?g)$/.test(e.alt) : !e.ariaLabel?.trim())
    .map(e => e.outerHTML.slice(0, 80))"""
# The theme clips what is too wide, so look for anything outside the screen that nothing lets the reader scroll to.
TOO_WIDE = """() => {
    const scrolls = e => e.tagName != 'ARTICLE'
        && (/auto|scroll/.test(getComputedStyle(e).overflowX) || scrolls(e.parentElement));
    const wide = [...document.querySelectorAll('article *:not(svg *, mjx-assistive-mml, mjx-assistive-mml *)')]
        .filter(e => e.checkVisibility() && !e.matches('.headerlink'))
        .filter(e => e.getBoundingClientRect().right > innerWidth + 1 && !scrolls(e.parentElement));
    if (document.documentElement.scrollWidth > innerWidth) wide.push(document.documentElement);
    return wide.slice(0, 1).map(e => e.outerHTML.slice(0, 80));
}"""
CUT_OFF = """() => [...document.querySelectorAll('article table')]
    .filter(e => e.checkVisibility() && e.parentElement.scrollWidth > e.parentElement.clientWidth + 1)
    .map(e => e.textContent.trim().slice(0, 60))"""
# The size on the screen: a figure's text shrinks with the figure.
SMALL_TEXT = """() => [...document.querySelectorAll('article svg text:not(mjx-container *)')]
    .filter(e => e.checkVisibility())
    .map(e => [e.textContent, parseFloat(getComputedStyle(e).fontSize), e.getScreenCTM()])
    .map(([text, size, scale]) => [text, size * Math.hypot(scale.a, scale.b)])
    .filter(([text, px]) => px < 11)
    .slice(0, 1).map(([text, px]) => `"${text}" is ${px.toFixed(1)} px`)"""
FRAMES = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }"
LINKS = "() => [...document.querySelectorAll('a[href]')].map(a => a.href)"


@contextmanager
def chromium():
    """The system's Chromium, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=which("chromium") or which("google-chrome"))


def faults(browser, path):
    found = []
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: found.append(f"script error: {error.message}"))
        page.on("requestfailed", lambda request: found.append(f"failed or outside request: {request.url}"))
        page.goto(path.as_uri())
        page.evaluate("() => window.MathJax?.startup?.promise.then(() => null)")
        page.evaluate("() => document.querySelectorAll('article details').forEach(fold => fold.open = true)")
        page.evaluate(FRAMES)
        found += [f"a table is cut off: {start}" for start in page.evaluate(CUT_OFF)]
        found += [f"no alt text: {element}" for element in page.evaluate(UNDESCRIBED)]
        found += [f"a figure's text is under 11 px: {text}" for text in page.evaluate(SMALL_TEXT)]
        found += [f"too wide for a phone: {element}" for element in page.evaluate(TOO_WIDE)]
        found += [f"broken link: {link}" for link in sorted(set(page.evaluate(LINKS))) if is_broken(link)]
        found += ["a formula does not parse"] * page.locator("[data-mjx-error]").count()
        found += ["a slider changes nothing" for slider in page.locator(".ll-slider").all() if not moves(slider)]
    return found


def is_broken(link):
    parts = urlsplit(link)
    if parts.scheme != "file":
        return False
    target = Path(unquote(parts.path))
    anchor = "" if target.name == "lab.html" and parts.fragment.startswith("toml=") else unquote(parts.fragment)
    return not target.is_file() or bool(anchor and f'id="{anchor}"' not in text_of(target))


@cache
def text_of(path):
    return path.read_text(encoding="utf-8")


def moves(slider):
    """Whether the keyboard takes the slider from one picture to another."""
    pictures = []
    for key in ("Home", "End"):
        slider.get_by_role("slider").press(key)
        pictures.append(slider.locator(".ll-frames svg:visible").screenshot())
    return pictures[0] != pictures[1]
