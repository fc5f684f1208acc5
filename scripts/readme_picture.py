"""Takes the README's picture of the built book: `make book`, then `python -m scripts.readme_picture`."""

from io import BytesIO
from pathlib import Path
from shutil import which

from PIL import Image
from playwright.sync_api import sync_playwright

PAGE = Path("_build/html/notebooks/what-breaks-first.html")
PICTURE = Path("book/_static/book.png")
FIGURE = 1  # of the page's figures, counted from 0
MARGIN = 24
COLOURS = 128  # enough for text and a figure, at a third of the bytes


def main() -> None:
    """A chapter's opening on the left, and its figure of a launch on the right."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=which("chromium") or which("google-chrome"))
        page = browser.new_page(viewport={"width": 1_000, "height": 720})
        page.goto(PAGE.resolve().as_uri())
        opening = Image.open(BytesIO(page.screenshot()))
        page.set_viewport_size({"width": 1_000, "height": 1_400})  # or the top bar would cover the figure
        page.locator("article figure").nth(FIGURE).evaluate("figure => figure.scrollIntoView({block: 'center'})")
        figure = Image.open(BytesIO(page.locator("article figure").nth(FIGURE).screenshot()))
    figure.thumbnail((figure.width, opening.height - 2 * MARGIN))
    both = Image.new("RGB", (opening.width + figure.width + MARGIN, opening.height), "white")
    both.paste(opening)
    both.paste(figure, (opening.width, (opening.height - figure.height) // 2))
    both.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
