from pathlib import Path


def text_of(page, selector):
    return "".join(page.locator(selector).all_text_contents())


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
