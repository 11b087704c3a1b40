"""The visible text of HTML and Markdown. No script runs, and nothing is fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from workbench.formats.extraction.text import PARAGRAPH_BREAK, check_markup_size, is_footnote_mark
from workbench.formats.files import InputFile

_MAX_MARKDOWN_BYTES = 8 * 2**20  # its parser reads about 1 MB a second
_CHARSET_DECLARATION = re.compile(rb"<meta[^>]+charset", re.IGNORECASE)
_DECLARATION_BYTES = 1024  # where the HTML Standard stops looking for one
_FRONT_MATTER = re.compile(r"\A---\r?\n[\w-]+:.*?\n(?:---|\.\.\.)\r?\n", re.DOTALL)
_COLLAPSIBLE_SPACE = re.compile(r"[ \t\r\n\f]+")
_VISIBILITY_PROPERTY = re.compile(r"display|visibility", re.IGNORECASE)

_UNRENDERED_SELECTOR = (
    "head, title, script, style, template, noscript, noembed, noframes, iframe, object, audio, "
    "video, canvas, datalist, rp, rt, desc, metadata, annotation, dialog:not([open]), [hidden]"
)
_PARAGRAPH_TAGS = (
    "address", "article", "aside", "blockquote", "caption", "center", "details", "dialog", "dl",
    "fieldset", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr",
    "li", "main", "nav", "ol", "p", "pre", "section", "table", "tr", "ul",
)  # fmt: skip
_LINE_TAGS = (
    "button", "dd", "div", "dt", "figcaption", "legend", "option", "summary", "td", "text",
    "textarea", "th",
)  # fmt: skip
_BREAKS = dict.fromkeys(_PARAGRAPH_TAGS, PARAGRAPH_BREAK) | dict.fromkeys(_LINE_TAGS, "\n")
_SEPARATE_SIBLINGS = {("a", "a"), ("del", "ins"), ("ins", "del")}
_BLOCK_DISPLAYS = {"block", "flex", "grid", "list-item", "table", "table-row", "table-cell"}


def read_html(file: InputFile, encoding: str | None) -> str:
    """Return the visible text of an HTML file. Without `encoding`, its own declaration counts."""
    check_markup_size(file.name, file.size)
    is_declared = not encoding and _CHARSET_DECLARATION.search(file.read_head(_DECLARATION_BYTES))
    return extract_visible_text(file.content if is_declared else file.read_text(encoding))


def read_markdown(file: InputFile, encoding: str | None) -> str:
    """Return the text of a Markdown file as it is rendered, without its front matter."""
    from markdown_it import MarkdownIt

    check_markup_size(file.name, file.size, _MAX_MARKDOWN_BYTES)
    source = _FRONT_MATTER.sub("", file.read_text(encoding))
    return extract_visible_text(MarkdownIt().enable(["table", "strikethrough"]).render(source))


def extract_visible_text(markup: str | bytes) -> str:
    """Return the text that a browser shows for `markup`, with line breaks between its blocks."""
    tree = LexborHTMLParser(markup, encoding=True, scripting=True)
    styles = _compute_styles(tree)
    hidden_ids = {node.mem_id for node in tree.css(_UNRENDERED_SELECTOR)}
    hidden_ids |= {id for id, values in styles.items() if _is_hidden(values)}
    pieces: list[str] = [""]
    pending_break = ""
    # An explicit stack, since unclosed tags nest deeper than Python's recursion limit. A string
    # on it is the break after an element; a node comes with whether it is preformatted.
    stack: list[str | tuple[LexborNode, bool]] = [(tree.body, False)] if tree.body else []
    while stack:
        if isinstance(item := stack.pop(), str):
            pending_break = max(pending_break, item)
            continue
        node, is_preformatted = item
        if (text := node.text_content) is not None:
            text = text if is_preformatted else _COLLAPSIBLE_SPACE.sub(" ", text)
            if text != " " or not pending_break:
                pieces += pending_break, text
                pending_break = ""
        elif node.is_element_node and (node.mem_id not in hidden_ids or node.tag == "body"):
            tag = node.tag or ""
            if tag == "br":
                pending_break += "\n"
            elif _starts_word(node, pieces[-1]):
                pieces.append(" ")
            is_block = not _BLOCK_DISPLAYS.isdisjoint(styles.get(node.mem_id, ()))
            if block_break := _BREAKS.get(tag, "\n" * is_block):
                pending_break = max(pending_break, block_break)
                stack.append(block_break)
            is_preformatted = is_preformatted or tag in ("pre", "textarea")
            children = list(node.iter(include_text=True))
            stack += ((child, is_preformatted) for child in reversed(children))
    return "".join(pieces)


def _starts_word(node: LexborNode, preceding: str) -> bool:
    """Whether a reader sees the inline `node` as apart from the text that it touches."""
    if node.tag == "sup":
        return is_footnote_mark(preceding, node.text())
    return node.prev is not None and (node.prev.tag, node.tag) in _SEPARATE_SIBLINGS


def _is_hidden(values: set[str]) -> bool:
    """The cascade is not resolved: an element that one rule hides and another shows is visible."""
    return values - {"visible", "hidden"} == {"none"} or (
        "hidden" in values and "visible" not in values
    )


def _compute_styles(tree: LexborHTMLParser) -> dict[int, set[str]]:
    """Return the `display` and `visibility` values that apply to each node, by its `mem_id`."""
    styles: dict[int, set[str]] = {}
    for selector, values in _iter_style_rules(tree):
        with suppress(SelectolaxError):  # a browser also ignores a selector that it doesn't know
            for node in tree.css(selector):
                styles.setdefault(node.mem_id, set()).update(values)
    for node in tree.css("[style]"):
        style = node.attrs.get("style") or ""
        if _VISIBILITY_PROPERTY.search(style) and (values := _parse_visibility_values(style)):
            styles[node.mem_id] = values
    return styles


def _iter_style_rules(tree: LexborHTMLParser) -> Iterator[tuple[str, set[str]]]:
    """Yield the selector and values of each unconditional rule that affects visibility."""
    for node in tree.css("style:not([media=print])"):
        if not _VISIBILITY_PROPERTY.search(sheet := node.text()):
            continue
        for rule in tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True):
            if rule.type == "qualified-rule" and (values := _parse_visibility_values(rule.content)):
                yield tinycss2.serialize(rule.prelude).strip(), values


def _parse_visibility_values(declarations: object) -> set[str]:
    values = {
        declaration.lower_name: tinycss2.serialize(declaration.value).strip().lower()
        for declaration in tinycss2.parse_blocks_contents(declarations)
        if declaration.type == "declaration" and declaration.lower_name in ("display", "visibility")
    }
    return set(values.values())
