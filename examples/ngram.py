"""Predicts a word from the four before it, as Paddle's book does on the Penn Treebank.

python examples/ngram.py ptb.train.txt ptb.valid.txt out
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import shardc


def mean_loss(model: nn.Module, ids: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(ids[:, :4]), ids[:, 4])


def main(train: str, valid: str, out: str) -> None:
    data = shardc.compile("text", train, out, preset="imikolov", split={"valid": valid})
    words = len(data.vocab)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Embedding(words, 32), nn.Flatten(), nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, words)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    unseen = torch.from_numpy(data["valid"].ngram(5).loader(4096)[0]["ids"])

    before = mean_loss(model, unseen).item()
    loader = data["train"].ngram(5).loader(batch_size=1024, seed=7)
    for batch in DataLoader(loader, batch_size=None):
        mean_loss(model, batch["ids"]).backward()
        optimizer.step()
        optimizer.zero_grad()
    after = mean_loss(model, unseen).item()
    print(f"loss {before:.3f} -> {after:.3f}")
    assert after < before


if __name__ == "__main__":
    main(*sys.argv[1:])
