"""Copy other people's scripts, pinned in package.json, into the built book, so that it asks nothing of another host."""

from pathlib import Path
from shutil import copy

from sphinx.application import Sphinx

FILES = {
    "@tree-sitter-grammars/tree-sitter-hcl": ["tree-sitter-hcl.wasm", "LICENSE"],
    "mathjax": ["es5/tex-svg-full.js", "LICENSE"],
    "minisearch": ["dist/umd/index.js", "LICENSE.txt"],
    "pyodide": [
        *("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip"),
        "package.json",  # which names its licence and its source
    ],
    "uplot": ["dist/uPlot.esm.js", "dist/uPlot.min.css", "LICENSE"],
    "web-tree-sitter": ["web-tree-sitter.js", "web-tree-sitter.wasm", "LICENSE"],
}


def copy_scripts(app: Sphinx) -> None:
    for package, names in FILES.items():
        folder = Path(app.outdir, "_static", "vendor", package)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            copy(Path(app.srcdir, "node_modules", package, name), folder)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", copy_scripts)
    return {"parallel_read_safe": True}
