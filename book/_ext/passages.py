"""The search index: every section with its passages, each of which gets an anchor for a result to land on.

It is written as a script, since a page that was opened from disk cannot fetch a file.
"""

import json
from pathlib import Path

from bs4 import BeautifulSoup
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

sections: dict[str, list[dict[str, object]]] = {}


def is_passage(node: nodes.Node) -> bool:
    if isinstance(node, nodes.paragraph):
        return not isinstance(node.parent, nodes.entry)
    if isinstance(node, nodes.literal_block):  # messages and printed output, but not code
        return node.get("language") in ("text", "console", "myst-ansi")
    return isinstance(node, nodes.row | addnodes.desc_signature) or (
        isinstance(node, nodes.raw) and node["format"] == "html"
    )


def texts_of(node: nodes.Element) -> list[str]:
    """A passage's words. Of a cell's HTML output, each caption and each row of a table stands alone."""
    if isinstance(node, nodes.raw):
        rows = BeautifulSoup(node.astext(), "html.parser").select("figcaption, tbody tr")
        return [" · ".join(cell.get_text() for cell in row.select("th, td") or [row]) for row in rows]
    return [" · ".join(cell.astext() for cell in node) if isinstance(node, nodes.row) else node.astext()]


def is_section(node: nodes.Element) -> bool:
    """Each term of the glossary, and each name of the API, counts as a section."""
    is_term = isinstance(node, nodes.definition_list_item) and "glossary" in node.parent["classes"]
    return is_term or isinstance(node, nodes.section | addnodes.desc)


def collect(app: Sphinx, doctree: nodes.document, page: str) -> None:
    found: dict[nodes.Element, dict] = {}
    title = app.env.titles[page].astext()
    for number, node in enumerate(doctree.findall(is_passage)):
        ancestors = [node]
        while ancestors[-1].parent is not None:
            ancestors.append(ancestors[-1].parent)
        section = next(filter(is_section, ancestors), None)
        if section is None or any("tag_solution" in each["classes"] for each in ancestors):
            continue
        anchored = node.parent if isinstance(node, nodes.raw) else node  # raw HTML is written with no element around it
        anchored["ids"] = anchored["ids"] or [f"passage-{number}"]
        heading = section[0].get("fullname") or section[0].astext()
        entry = {"page": page, "title": title, "heading": heading, "passages": []}
        passages = found.setdefault(section, entry)["passages"]
        passages += [[anchored["ids"][0], " ".join(text.split())] for text in texts_of(node) if text.strip()]
    sections[page] = [entry for entry in found.values() if entry["passages"]]


def write_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        entries = [entry for page in sorted(sections) for entry in sections[page]]
        Path(app.outdir, "passages.js").write_text(f"const SECTIONS = {json.dumps(entries)};\n", encoding="utf-8")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-resolved", collect)
    app.connect("build-finished", write_index)
    return {"parallel_read_safe": True}
