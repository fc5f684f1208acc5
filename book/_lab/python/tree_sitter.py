"""The part of py-tree-sitter that the Terraform reader uses, for the lab.

There is no wheel of it for Pyodide. So `worker.js` parses the text with the same grammar, and this wraps the tree.
"""

import json
from itertools import accumulate


class Language:
    def __init__(self, grammar: object) -> None:
        """The worker has only the one grammar."""


class Node:
    def __init__(self, parsed: list, source: bytes, offsets: list[int], parent: "Node | None" = None) -> None:
        self.type, self.is_named, self.has_error, start, end, row, column, children = parsed
        self.start_byte, self.end_byte, self.start_point = offsets[start], offsets[end], (row, column)
        self.parent, self.prev_sibling, self._source = parent, None, source
        self.children = [Node(child, source, offsets, self) for child in children]
        for before, child in zip(self.children, self.children[1:], strict=False):
            child.prev_sibling = before

    @property
    def text(self) -> bytes:
        return self._source[self.start_byte : self.end_byte]


class Tree:
    def __init__(self, root_node: Node) -> None:
        self.root_node = root_node


class Parser:
    def __init__(self, language: Language) -> None:
        """The worker has the parser."""

    def parse(self, source: bytes) -> Tree:
        from js import parseTerraform

        # JavaScript counts in UTF-16, where a letter of four bytes is two units.
        text = source.decode()
        widths = (width for letter in text for width in ((2, 2) if letter > "\uffff" else (len(letter.encode()),)))
        return Tree(Node(json.loads(parseTerraform(text)), source, [0, *accumulate(widths)]))
