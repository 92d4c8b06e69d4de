"""The text that a reader sees in a document file.

`kinds` names the extractor that a file needs, and `running` runs it in another process. Each of `pdf`,
`docx`, `odt`, `rtf`, `html` and `markdown` has a function `extract`.
"""
