#!/usr/bin/env python3
"""Writes the benchmarks' corpus, about 195 MB of text from four packages of Debian 12.

The packages are downloaded with apt-get and unpacked, but not installed. Run `apt-get update`
first. The size changes slightly with the packages' versions.
"""

import argparse
import gzip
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


if __name__ == "__main__":
    main()
