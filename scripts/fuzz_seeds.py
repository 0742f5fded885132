"""Writes small valid inputs for each fuzz target into a folder of its name."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import cramjam  # type: ignore[import-untyped]
import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from make_records import cntk_lattice, kaldi_lattice

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
# The most calls that a target has. A case's first byte chooses one.
CALLS = 9
TEXT = "the cat sat\r\n\r\non the mät 42\nthe <unk> end"


def files(*parts: bytes) -> bytes:
    return b"\n====\n".join(parts)


def texts() -> list[bytes]:
    plain, tar, archive = TEXT.encode(), io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as tarred, zipfile.ZipFile(archive, "w") as zipped:
        for name, content in [("neg/é", plain), ("pos/b.gz", gzip.compress(plain))]:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tarred.addfile(member, io.BytesIO(content))
            zipped.writestr(name, content, zipfile.ZIP_DEFLATED)
    packed = [pack(plain) for pack in (bz2.compress, lzma.compress, cramjam.zstd.compress)]
    encoded = [TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16le")]
    tars = [tar.getvalue()[:3584], gzip.compress(tar.getvalue())]
    return [*encoded, *map(bytes, packed), *tars, archive.getvalue()]


def speech() -> list[bytes]:
    header = struct.pack("<ffii", -1, 2, 2, 2)
    matrices = [b"FM \4\2\0\0\0\4\2\0\0\0" + bytes(16), b"CM " + header + bytes(range(20))]
    matrices += [b"CM2 " + header + bytes(8), b"CM3 " + header + bytes(4)]
    ark = b"".join(b"%d \0B%s" % pair for pair in enumerate(matrices)) + b"4  [\n 1 2\n 3 4 ]\n"
    plain = struct.pack(">iihh", 2, 100_000, 4, 9) + bytes(8)
    compressed = struct.pack(">iihhff", 6, 100_000, 2, 0o2011, 1, 0) + bytes(4)
    mlf = b'#!MLF!#\n"*/0.lab"\n0 100000 a\n100000 200000 b\n.\n'
    joined = [mlf, b"0 7 8\n1 9 9\n", b"0  [ 1 2 ]\n", b"0 \0B\4\2\0\0\0" + 2 * b"\4\7\0\0\0", ark]
    inputs = [(ark, b""), (b"0 a:2[0:1,0:0]\n", ark), (b"0.mfc=a[0,1]\n", plain)]
    inputs.append((b"0=a\n", compressed))
    return [files(index, archive, other) for index, archive in inputs for other in joined]


def lattices() -> list[bytes]:
    rng = random.Random(0)
    cntk, kaldi = cntk_lattice(rng, 60), kaldi_lattice(rng, 1)
    toc = f"1=a[0]\n2=[{len(cntk)}]\n".encode()
    objects = [
        b"\0BFM \4\1\0\0\0\4\2\0\0\0" + bytes(8),
        b"\0BCM2 " + bytes(8) + struct.pack("<ii", 1, 2) + bytes(4),
        b"\0B\4\1\0\0\0\4\7\0\0\0",
        b" [\n 1 2\n 3 4 ]\n",
    ]
    ark = b"".join(b"%d %s" % pair for pair in enumerate([kaldi, *objects]))
    text = (EXAMPLES / "lattices.ark").read_bytes()
    scps = [files(b"7 a:2\n8 b:5\n", ark, text)]
    return [ark, text, *scps, files(toc, 2 * cntk), files(b"b\n", 2 * cntk, toc)]


def samples() -> list[list[bytes]]:
    values = [
        (1, 2, 300),
        ([1, 70000, -3], 1),
        (np.arange(4, dtype="f4").reshape(2, 2), np.int64(3)),
        {"a": [0.5, 1.5], "b": b"bytes", "c": "text", "d": 2**40, "e": True},
    ]
    description = b"\x08\x03\x10\x03\x10\x01"
    tensor = struct.pack("<IIQQ3QII", 1, 0, 1, 24, 0, 1, 3, 0, len(description))
    pickles = [pickle.dumps(value, protocol) for value in values for protocol in (0, 2, 4)]
    return [[record, record] for record in [*pickles, tensor + description + bytes(24)]]


def containers() -> list[bytes]:
    """Returns RecordIO files without checksums, which the fuzz target fills in."""
    body = b"".join(struct.pack("<I", len(record)) + record for record in samples()[1])
    framed = bytes(cramjam.snappy.compress(body))
    size, crc = int.from_bytes(framed[11:14], "little") - 4, framed[14:18]
    block = struct.pack(">BH", 1 - framed[10], size) + crc[::-1] + framed[18:]
    go = enumerate([body, framed, gzip.compress(body)])
    fluid = enumerate([body, b"snappy\0" + block])
    chunks = [struct.pack("<5I", 0x01020304, 0, i, len(b), 2) + b for i, b in go]
    chunks += [struct.pack("<5I", 0x01020304, 2, 0, i, len(b)) + b for i, b in fluid]
    return [2 * chunk for chunk in chunks]


def tables() -> list[bytes]:
    columns = {"text": ["a b", "c"], "ids": [[1, 2], []], "meta": [{"n": 1.5}, None]}
    table, parquet, stream = pa.table(columns), io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet, compression="none", store_schema=False)
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write(table)
    return [parquet.getvalue(), stream.getvalue()]


def token_files() -> list[bytes]:
    ids = struct.pack("<6H", 2, 5, 3, 2, 6, 3)
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ3i3q3q", 1, 8, 3, 3, 3, 1, 2, 0, 6, 8, 0, 1, 3)
    return [ids, files(ids, index), struct.pack("<3i", 20240520, 1, 6).ljust(1024, b"\0") + ids]


def seeds() -> dict[str, list[bytes]]:
    record = {"text": 'a "b"\né', "label": 1, "id": 2.5, "meta": {"title": "t", "n": [1, None]}}
    table = 'id,text,label\r\n1,"a ""b"",\nc",x\n2,d\\"e,\n'
    maps = [b"2\nthe 3\ncat 1\n", b"1\nNN 2\n", b"NN\tNOUN\n"]
    return {
        "text": texts(),
        "delimited": [t.encode() for t in (table, table.replace(",", "\t"), "title\n" + table)],
        "json": [
            b'{"text": "a", "words": ["a", "b"], "tags": ["x", 1]}\n',
            (2 * f"{json.dumps(record)}\n").encode(),
            json.dumps(2 * [record], indent=1).encode(),
            json.dumps({"n": [1], "data": 2 * [record], "meta": {"rows": [record]}}).encode(),
        ],
        "chat": chats(),
        "conllu": [(EXAMPLES / name).read_bytes() for name in ["treebank.conllu", "entities.txt"]],
        "lattice": lattices(),
        "speech": speech(),
        "recordio": containers(),
        "sample": [files(*records) for records in samples()],
        "table": tables(),
        "tokens": token_files(),
        "vectors": [
            b"the 1 2\ncat 3e1 -4\n",
            b"2 1\nthe 1\ncat 2\n",
            b"2 1\nthe \0\0\0?\na \0\0\0@",
        ],
        "vocab": [
            b'the\ncat\nescaped: "a\\n"\n<unk>\n',
            files(b"the 3\ncat 1\n", b"the\t0 -1\ncat\t0 -1\n", b"the\t0 -1\ncat\t1 -1\n"),
            files(maps[0], b"", b"", *maps),
        ],
        "dataset": [bytes([how, 0, 3, 0, 1, 2, 3, 4]) for how in range(5)],
    }


def chats() -> list[bytes]:
    call = {"function": {"name": "f", "arguments": {"a": [1e-7, None, "é"]}}}
    question = {"role": "user", "content": [{"type": "text", "text": "a [SEP]"}]}
    answer = {"role": "assistant", "content": "the boats", "tool_calls": [call], "weight": 1}
    records = [
        {"messages": [question, answer, {"role": "tool", "content": "a"}], "tools": [call], "n": 1},
        {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "the"}]},
        {"instruction": "a", "input": "the", "output": "a", "history": [["a", "the"]]},
        {"prompt": "a a a", "chosen": "the boats a", "rejected": "a"},
        {"chosen": "Human: a\n\nAssistant: the", "rejected": "Human: a\n\nAssistant: a"},
    ]
    template = (
        "{%- for i in range(messages|length) %}{% set m = messages[i] %}[CLS]{{ m.role }}\n"
        "{% generation -%}{{ m.content.strip().replace('x', '') ~ m|tojson(indent=1) }}[SEP]"
        "{% endgeneration %}{% endfor %}{# a comment #}{{ tools }}"
    )
    templates = [template, template.replace("generation", "with")]
    return [files(json.dumps(r).encode(), text.encode()) for r in records for text in templates]


def words() -> list[str]:
    state = '{"order_version":1,"fingerprint":"","seed":0,"epoch":0,"shuffle":"full",'
    state += '"block_size":4,"bucket":0,"remainder":2,"position":1}'
    return [
        f"rows\n{state}",
        "padded:max_len=4,fixed=true",
        "ngram:n=2",
        "seq:max_len=9",
        "packed:length=3,stride=1,tail=pad",
        "packed:length=3,whole=true",
        "padded:side=left",
        "embedded:max_len=2",
        "skipgram:window=2,min_window=1,unique=true,negatives=2,subsample=1e-3,paths=true",
        "shard_size=1.5MiB holdout=a=0.1 special=unk=x split=a=b normalize=lower,nfc",
    ]


def main(folder: Path) -> None:
    choices = [*range(CALLS)]
    cases = {"words": [text.encode() for text in words()]}
    cases["url"] = [b"bucket/a%20b/../c", b"[::1]:9/a.tar::b?sig=1::c", b"me:pw@host/"]
    sample = "It's 12,345 o'clock.\n\n  (Привет) 中文，é</s> <|endoftext|>|x".encode()
    cases["subwords"] = [bytes([tokenizer]) + sample for tokenizer in range(64)]
    for target, contents in seeds().items():
        # A first byte of 64 or more makes the `dataset` target forge checksums.
        firsts = choices + [64 + choice for choice in choices if target == "dataset"]
        cases[target] = [bytes([first]) + content for first in firsts for content in contents]
    for target, contents in cases.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(contents):
            (folder / target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
