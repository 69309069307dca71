from ann_exp.escaping import escape_control_characters, escape_markdown


def test_markdown_syntax_is_escaped():
    escaped = escape_markdown("![x](http://a.example) <img> @me `b` |")
    assert not set(escaped) & set("[]<>@`|")


def test_terminal_escape_sequences_are_escaped():
    assert "\x1b" not in escape_control_characters("\x1b[2J")
