"""PDF, Word, HTML and Markdown files to plain text, in paragraphs with blank lines between them.

The extractors run in worker processes, which import nothing else that is heavy.
"""
