"""URLs that carry more than a path: a chain, or a host that the store's own paths lack."""

import zipfile

import pytest

fsspec = pytest.importorskip("fsspec")
TABLE = "source_path,target_path\n../texts/x.txt,../texts/y.txt\n"
FILES = {"d/a.csv": TABLE, "e/a.csv": TABLE, "texts/x.txt": "Owls.", "texts/y.txt": "Bees."}


@pytest.mark.parametrize(
    ("path", "count"), [("d/a.csv", 1), ("d/*.csv", 1), ("d", 1), ("*/a.csv", 2), ("**/*.csv", 2), ("", 2)]
)
@pytest.mark.parametrize("form", ["zip://{}::a.zip", "hosted://box@account.invalid/{}"])
def test_files_folders_and_globs(form, path, count, read):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(name, text)
    fsspec.register_implementation("hosted", hosted_store(), clobber=True)
    found = read(form.format(path), allow_paths=form.format("texts"))
    assert [(row["source"], row["target"]) for row in found.rows] == [("Owls.", "Bees.")] * count
    assert found.column("id") == (["a.csv:1"] if count == 1 else ["d/a.csv:1", "e/a.csv:1"])


def hosted_store():
    """In memory, and like Azure's: its paths begin with the container, and it needs the account to open."""

    class Hosted(fsspec.get_filesystem_class("memory")):
        protocol = "hosted"

        def __init__(self, account):
            super().__init__()
            self.store, self.pseudo_dirs = {}, [""]
            self.pipe({f"/box/{name}": text.encode() for name, text in FILES.items()})

        @staticmethod
        def _get_kwargs_from_urls(url):
            return {"account": url.split("@")[1].split("/")[0]}

        @classmethod
        def _strip_protocol(cls, path):
            return path.replace("hosted://", "/").replace("@account.invalid", "").rstrip("/")

    return Hosted
