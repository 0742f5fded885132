"""Writes a Kaldi data folder, or times shuffled and padded batches of one, for `bench_archives.py`.

speech_readers.py float|compressed FOLDER
speech_readers.py kaldi FOLDER
speech_readers.py shardc DATASET
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import kaldi_native_io as kio  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

import shardc

UTTERANCES, WIDTH, BATCH_SIZE = 6200, 80, 32
Batch = dict[str, NDArray[Any]]
Epochs = Callable[[int], Iterable[Batch]]


def write(folder: Path, is_compressed: bool) -> None:
    """Writes utterances of 1 to 9 seconds, which are 1 GB as floats, and their alignments."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    writer = kio.CompressedMatrixWriter if is_compressed else kio.FloatMatrixWriter
    method = [kio.CompressionMethod.kSpeechFeature] if is_compressed else []
    with (
        writer(f"ark,scp:{folder}/feats.ark,{folder}/feats.scp") as features,
        kio.Int32VectorWriter(f"ark,scp:{folder}/ali.ark,{folder}/ali.scp") as alignments,
    ):
        for number in range(UTTERANCES):
            key, frames = f"utt{number:06}", int(rng.integers(100, 900))
            features.write(key, rng.standard_normal((frames, WIDTH), np.float32), *method)
            alignments.write(key, rng.integers(5000, size=frames).tolist())


def kaldi_epochs(folder: Path) -> Epochs:
    """Reads the features by key. The alignments are kept in memory, as they are small."""
    features = kio.RandomAccessFloatMatrixReader(f"scp:{folder}/feats.scp")
    with kio.SequentialInt32VectorReader(f"scp:{folder}/ali.scp") as reader:
        alignments = {key: np.array(value) for key, value in reader}

    def epoch(number: int) -> Iterator[Batch]:
        order = np.random.default_rng(number).permutation(list(alignments)).tolist()
        for start in range(0, len(order), BATCH_SIZE):
            keys = order[start : start + BATCH_SIZE]
            lengths = np.array([len(alignments[key]) for key in keys])
            feats = np.zeros((len(keys), lengths.max(), WIDTH), np.float32)
            ali = np.full(feats.shape[:2], -100)
            for row, (key, length) in enumerate(zip(keys, lengths, strict=True)):
                feats[row, :length], ali[row, :length] = features[key], alignments[key]
            yield {"feats": feats, "ali": ali, "mask": np.arange(lengths.max()) < lengths[:, None]}

    return epoch


def shardc_epochs(dataset: Path) -> Epochs:
    view = shardc.open(dataset)["train"].padded()
    return lambda number: view.loader(batch_size=BATCH_SIZE, epoch=number)


def time_epochs(epoch: Epochs) -> dict[str, Any]:
    """Adds up a first epoch, to compare the readers by, and times the next two."""
    sums = np.zeros(2, np.int64)
    for batch in epoch(0):
        sums += [batch["feats"].view(np.int32).sum(), batch["ali"][batch["mask"]].sum()]
    start = time.perf_counter()
    rows = sum(len(batch["mask"]) for number in [1, 2] for batch in epoch(number))
    return {"sums": sums.tolist(), "microseconds": (time.perf_counter() - start) * 1e6 / rows}


if __name__ == "__main__":
    job, path = sys.argv[1], Path(sys.argv[2])
    if job in ["float", "compressed"]:
        write(path, job == "compressed")
    else:
        print(json.dumps(time_epochs((kaldi_epochs if job == "kaldi" else shardc_epochs)(path))))
