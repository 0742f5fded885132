"""Trains word vectors with a hierarchical softmax, and prints some words' neighbours.

python examples/word2vec.py corpus/ out
"""

import sys

import torch
from torch import nn

import shardc


def main(corpus: str, out: str) -> None:
    data = shardc.compile("text", corpus, out, min_count=5, oov="drop", tree=True)
    torch.manual_seed(0)
    words, nodes = (nn.Embedding(len(data.vocab), 32, sparse=True) for _ in range(2))
    nn.init.normal_(words.weight, std=0.1)
    nn.init.zeros_(nodes.weight)
    optimizer = torch.optim.Adagrad([words.weight, nodes.weight], lr=0.1)

    losses = []
    pairs = data["train"].skipgram(window=3, subsample=1e-3, paths=True)
    for arrays in pairs.loader(batch_size=512, seed=7):
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if len(batch["target"]) == 0:
            continue
        # Predict each branch on the target's tree path from the context. Paths are padded with -1.
        mask = batch["mask"]
        contexts = batch["context"][:, None].expand_as(mask)[mask]
        turns = (words(contexts) * nodes(batch["path"][mask])).sum(dim=1)
        loss = nn.functional.binary_cross_entropy_with_logits(turns, batch["code"][mask].float())
        loss.backward()
        with torch.sparse.check_sparse_tensor_invariants(False):
            optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    unit = nn.functional.normalize(words.weight.detach())
    for word in range(0, min(len(data.vocab), 100), 20):
        print(*data.vocab.terms((unit @ unit[word]).topk(5).indices))
    before, after = (torch.tensor(some).mean() for some in [losses[:5], losses[-20:]])
    print(f"loss {before:.3f} -> {after:.3f}")
    assert after < before


if __name__ == "__main__":
    main(*sys.argv[1:])
