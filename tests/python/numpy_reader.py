"""A second reader of the dataset format, which shares no code with shardc. See docs/format.md."""

import json
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

FEATURES = {"parsed_specials", "sequence_roles", "stored_markers"}
FEATURES |= {"class_sets", "step_widths", "tag_gaps"}
BLOCK = 4096
NUMBERS = {"int8": "i1", "int32": "<i4", "int64": "<i8", "float": "<f4", "double": "<f8"}


def require(condition, message):
    if not condition:
        raise ValueError(message)


def check(data, checksum, what):
    require(xxh3_64_hexdigest(data) == checksum, f"{what}: wrong checksum")


def item_type(column):
    name = column["type"].removeprefix("list<").removesuffix(">")
    narrow = name == "int32" and column.get("width", 4) < 4
    return f"<u{column['width']}" if narrow else NUMBERS[name]


def read_file(data, groups, columns, name):
    """Yield the value of one mapped column in each row of a file."""
    names = [column["name"] for column in columns]
    column, before = columns[names.index(name)], 0
    require(column["mapped"], f"{name}: not mapped")
    for group in groups:
        arrays = {n: chunk.get("array") for n, chunk in zip(names, group["chunks"], strict=True)}
        rows, start, values = group["rows"], arrays[name]["start"], arrays[name]["values"]
        if "offsets" in column:
            offsets = np.frombuffer(data, "<i8", rows, arrays[column["offsets"]]["start"])
            ends = [*(offsets - before).tolist(), values]
            before += values
        if column["type"] in ("string", "binary"):
            for i in range(rows):
                base = start + 4 * (i + 1)
                value = bytes(data[base + ends[i] : base + ends[i + 1]])
                yield value.decode() if column["type"] == "string" else value
            continue
        items = np.frombuffer(data, item_type(column), values, start)
        if "offsets" in column and "shape" not in column:
            yield from (items[ends[i] : ends[i + 1]].tolist() for i in range(rows))
        else:
            yield from items.reshape(rows, *column.get("shape", [])).tolist()


class Dataset:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.manifest = manifest = json.loads((self.folder / "manifest.json").read_bytes())
        require(manifest.get("format") == "shardc", "not a shardc dataset")
        require(manifest["format_version"] <= 1, "unknown format version")
        require({*manifest["required_features"]} <= FEATURES, "unknown required feature")
        self.splits = {split["name"]: split for split in manifest["splits"]}
        self.tables = manifest["tables"]

    def path(self, entry):
        parts = entry["path"].split("/")
        require(len(parts) == 2 and not {"", ".", ".."} & {*parts}, f"{entry['path']}: bad path")
        return self.folder.joinpath(*parts)

    def map(self, file):
        """Return a file's bytes and row groups, having checked its size, footer and blocks."""
        path, footer = self.path(file), file["footer"]
        require(path.stat().st_size == file["bytes"], f"{path}: wrong size")
        data = memoryview(np.memmap(path, mode="r"))
        tail = data[-footer["bytes"] :]
        check(tail, footer["checksum"], f"{path}: footer")
        layout = json.loads(bytes(tail[footer["layout_start"] :][: footer["layout_bytes"]]))
        if table := layout.get("block_checksums"):
            starts = range(0, table, BLOCK)
            sums = [xxh3_64_intdigest(data[:table][at : at + BLOCK]) % 2**32 for at in starts]
            stored = np.frombuffer(data, "<u4", len(sums), table)
            require(stored.tolist() == sums, f"{path}: wrong checksum of a block")
        return data, layout["row_groups"]

    def read(self, files, columns, names):
        names = names or [column["name"] for column in columns if column["mapped"]]
        maps = [self.map(file) for file in files]
        return {n: [value for m in maps for value in read_file(*m, columns, n)] for n in names}

    def split(self, split, *names):
        """Return {column: [value of each row]} for the named columns, or all mapped ones."""
        return self.read(self.splits[split]["shards"], self.manifest["columns"], names)

    def table(self, table, *names):
        return self.read([self.tables[table]["file"]], self.tables[table]["columns"], names)

    def find(self, split, key):
        """Return the number of the lattice's row with this key, or None."""
        sizes = [2 * entry["rows"] for entry in self.splits.values()]
        place = list(self.splits).index(split)
        slots = self.table("keys")["slot"][sum(sizes[:place]) :][: sizes[place]]
        keys = self.split(split, "key")["key"]
        h = xxh3_64_intdigest(key.encode())
        first = (h * len(slots)) >> 64
        for slot in slots[first:] + slots[:first]:
            if slot == 0:
                break
            tag, row = divmod(slot % 2**64, 2**40)
            if tag == h % 2**24 and keys[row - 1] == key:
                return row - 1
        return None

    def record(self, split, row):
        """Return the bytes of a lattice's record, from its archive if the dataset is an index."""
        fields = {name: values[row] for name, values in self.split(split).items()}
        if "archive_folder" not in self.manifest:
            return fields["data"]
        archive = self.table("archive", "term")["term"][fields["archive"]]
        with open(self.folder / self.manifest["archive_folder"] / archive, "rb") as file:
            file.seek(fields["archive_offset"])
            data = file.read(fields["size"])
        check(data, f"{fields['checksum'] % 2**64:016x}", f"{archive}: {fields['key']}")
        return data

    def verify(self):
        """Check the checksums of the manifest, and of every file, footer and chunk."""
        text = (self.folder / "manifest.json").read_bytes()
        check(text[: -16 - len(b'"\n}\n')], self.manifest["checksum"], "manifest.json")
        shards = [shard for split in self.splits.values() for shard in split["shards"]]
        for file in shards + [table["file"] for table in self.tables.values()]:
            data, groups = self.map(file)
            for chunk in (chunk for group in groups for chunk in group["chunks"]):
                part = data[chunk["start"] :][: chunk["bytes"]]
                check(part, chunk["checksum"], f"{file['path']}: chunk at {chunk['start']}")
            check(data, file["checksum"], file["path"])
        if tokenizer := self.tables.get("vocab", {}).get("tokenizer"):
            check(self.path(tokenizer).read_bytes(), tokenizer["checksum"], tokenizer["path"])
