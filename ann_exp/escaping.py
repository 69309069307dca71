"""Escape user-supplied text, to prevent terminal escape sequence and Markdown injection."""

import html
import re

_MARKDOWN_SYNTAX_PATTERN = re.compile(r"[\\`*_\[\]|~@]|:(?=/)|(?<=www)\.")


def escape_control_characters(text: str) -> str:
    """Replace the control characters in `text`, except tab and newline, with U+FFFD.

    A cell or a header may contain escape sequences, which a terminal would interpret.
    """
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its Markdown and HTML syntax as character references.

    MLflow renders descriptions as Markdown, and also turns a bare URL or an @name into a link.
    """
    escaped = html.escape(" ".join(text.split()), quote=False)
    return _MARKDOWN_SYNTAX_PATTERN.sub(lambda match: f"&#{ord(match[0])};", escaped)
