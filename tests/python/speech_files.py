"""Writes Kaldi's and HTK's files for the tests. `kaldi_native_io` writes and reads the former."""

import gzip
import struct

import kaldi_native_io as kio
import numpy as np

METHODS = {
    "CM": kio.CompressionMethod.kSpeechFeature,
    "CM2": kio.CompressionMethod.kTwoByteAuto,
    "CM3": kio.CompressionMethod.kOneByteAuto,
}
LATTICE = "\n0\t1\t5\t1.5,2,3_4\n1\n\n"


def matrices(count, width=5, seed=0, prefix="utt"):
    rng = np.random.default_rng(seed)
    shapes = [(rng.integers(1, 40), width) for _ in range(count)]
    values = [(rng.standard_normal(shape) * 30).astype(np.float32) for shape in shapes]
    return {f"{prefix}{i:03}": matrix for i, matrix in enumerate(values)}


def write(writer, path, values, text=False, *extra):
    """Writes an ark and its scp, and returns the scp's path."""
    with writer(f"ark,scp{',t' * text}:{path}.ark,{path}.scp") as out:
        for key, value in values.items():
            out.write(key, value, *extra)
    return path.with_name(f"{path.name}.scp")


def write_matrices(path, values, form="FM"):
    if form in METHODS:
        return write(kio.CompressedMatrixWriter, path, values, False, METHODS[form])
    if form == "DM":
        return write(
            kio.DoubleMatrixWriter, path, {k: v / np.float64(3) for k, v in values.items()}
        )
    return write(kio.FloatMatrixWriter, path, values, form == "text")


def read_matrices(scp):
    with kio.SequentialFloatMatrixReader(f"scp:{scp}") as reader:
        return {key: matrix.copy() for key, matrix in reader}


def htk(matrix, order=">", period=100_000, compressed=False):
    """Returns an HTK file, and the values that the HTK book says it holds."""
    frames, width = matrix.shape
    if not compressed:
        header = struct.pack(f"{order}iihh", frames, period, 4 * width, 9)
        return header + matrix.astype(f"{order}f4").tobytes(), matrix
    scale, offset = np.full(width, 100, np.float32), np.arange(width, dtype=np.float32)
    stored = (matrix * scale - offset).astype(np.int16)
    header = struct.pack(f"{order}iihh", frames + 4, period, 2 * width, 9 | 0o2000 | 0o10000)
    body = np.concatenate([scale, offset]).astype(f"{order}f4").tobytes()
    return header + body + stored.astype(f"{order}i2").tobytes() + b"\0\0", (
        stored + offset
    ) / scale


def corpus(folder, count=40):
    """Writes a data folder and files to join. Returns the options and each key's values."""
    rng, feats = np.random.default_rng(1), matrices(count)
    rows = {
        key: {
            "feats": matrix,
            "text": " ".join(f"w{n}" for n in rng.integers(9, size=i % 5)),
            "speaker": f"spk{i % 3}",
            "ali": rng.integers(3000, size=len(matrix)).tolist(),
            "pitch": matrix[:, :2] + 1,
            "ivector": rng.standard_normal(4).astype(np.float32),
            "lat": LATTICE.replace("5", str(i)),
        }
        for i, (key, matrix) in enumerate(feats.items())
    }
    (folder / "train").mkdir()
    write_matrices(folder / "raw", feats).rename(folder / "train/feats.scp")
    for name, field in [("text", "text"), ("utt2spk", "speaker"), ("utt2dur", "speaker")]:
        lines = (f"{key} {row[field]}\n" for key, row in rows.items())
        (folder / "train" / name).write_text("".join(lines))

    def shuffled(field):
        return {key: rows[key][field] for key in rng.permutation(list(rows)).tolist()}

    alignments = list(shuffled("ali").items())
    for part in range(2):
        write(kio.Int32VectorWriter, folder / "ali", dict(alignments[part::2]), part == 1)
        (folder / f"ali.{part}.gz").write_bytes(gzip.compress((folder / "ali.ark").read_bytes()))
    (folder / "lat.ark").write_text("".join(f"{k} {v}" for k, v in shuffled("lat").items()))
    join = {
        "ali": folder / "ali.*.gz",
        "pitch": write_matrices(folder / "pitch", shuffled("pitch")),
        "ivector": write(kio.FloatVectorWriter, folder / "ivector", shuffled("ivector")),
        "lat": folder / "lat.ark",
    }
    return join, rows
