"""Format results as text, Markdown, HTML and plots."""
