#!/usr/bin/env python3
"""Writes the benchmarks' corpus, about 195 MB of text from four packages of Debian 12.

Beside FOLDER it writes FOLDER-prose, with English prose and with text in other scripts, for the
tokenizers' benchmark. No paragraph occurs twice in those.

The packages are downloaded with apt-get and unpacked, but not installed. Run `apt-get update`
first. The size changes slightly with the packages' versions.
"""

import argparse
import gzip
import html
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

# For each file of the corpus: its package, and the gzip files in that package to join.
SOURCES = {
    "gcide.txt": ("dict-gcide", "usr/share/dictd/gcide.dict.dz"),
    "wn.txt": ("dict-wn", "usr/share/dictd/wn.dict.dz"),
    "freedict-deu-eng.txt": ("dict-freedict-deu-eng", "usr/share/dictd/freedict-deu-eng.dict.dz"),
    "linux-doc.txt": ("linux-doc-6.1", "usr/share/doc/linux-doc-6.1/Documentation/**/*.rst.gz"),
}


# The packages whose HTML pages give English paragraphs, and those that give other scripts.
ENGLISH = [
    "anarchism",
    "debian-handbook",
    "gimp-help-en",
    "libreoffice-help-en-us",
    "linux-doc-6.1",
    "postgresql-doc-15",
    "python-django-doc",
    "python3.11-doc",
    "r-doc-html",
]
OTHER_SCRIPTS = [
    "debian-handbook",
    *(f"gimp-help-{code}" for code in ["el", "ja", "ru"]),
    *(f"libreoffice-help-{code}" for code in ["el", "hi", "ja", "km", "ko", "ru", "zh-cn"]),
]


def paragraphs(packages: list[str], is_english: bool, scratch: Path) -> bytes:
    """Returns the distinct paragraphs of the packages' pages, each on a line."""
    found: dict[str, None] = {}
    for package in packages:
        folder = scratch / package
        folder.mkdir()
        download(package, folder)
        for page in sorted(page for page in folder.rglob("*.html") if not page.is_symlink()):
            if is_english and package == "debian-handbook" and "en-US" not in page.parts:
                continue
            markup = page.read_text(encoding="utf-8", errors="ignore")
            for inner in re.split(r'<p[ >]|<div class="para">', markup)[1:]:
                body = re.split("</p>|</div>", inner)[0]
                text = " ".join(html.unescape(re.sub("<[^>]*>|^[^<]*>", "", body)).split())
                beyond_latin = len(re.findall("[^\0-\u024f]", text)) / max(len(text), 1)
                if len(text) >= 20 and (beyond_latin < 0.05 if is_english else beyond_latin > 0.5):
                    found[text] = None
    return "".join(f"{text}\n" for text in found).encode()


def clean_text(files: Iterable[Path]) -> bytes:
    """Joins `files`, without what tools treat differently: invalid UTF-8, CR, NUL and BOMs."""
    joined = b"".join(gzip.decompress(file.read_bytes()) for file in sorted(files, key=bytes))
    return joined.decode(errors="ignore").replace("\ufeff", "").encode().translate(None, b"\r\0")


def download(package: str, folder: Path) -> None:
    # As root, apt would switch to a user that cannot write to the temporary folder.
    get = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package]
    subprocess.run(get, cwd=folder, check=True)
    [archive] = folder.glob("*.deb")
    subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write; existing files are kept")
    corpus = parser.parse_args().folder
    corpus.mkdir(parents=True, exist_ok=True)
    for name, (package, pattern) in SOURCES.items():
        path = corpus / name
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=corpus) as scratch:
                download(package, Path(scratch))
                text = Path(scratch, name)
                text.write_bytes(clean_text(Path(scratch).glob(pattern)))
                text.rename(path)
        print(f"{path}: {path.stat().st_size:,} bytes")
    prose = corpus.with_name(f"{corpus.name}-prose")
    prose.mkdir(exist_ok=True)
    for name, packages in [("english.txt", ENGLISH), ("other-scripts.txt", OTHER_SCRIPTS)]:
        path = prose / name
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=prose) as scratch:
                path.write_bytes(paragraphs(packages, packages is ENGLISH, Path(scratch)))
        print(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
