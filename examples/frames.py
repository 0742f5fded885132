"""Classifies each frame of speech as its aligned state, from the frame and its neighbours.

python examples/frames.py data/train 'exp/ali/pdf.*.gz' out
"""

import sys

import torch
from torch import nn

import shardc


def main(folder: str, alignments: str, out: str) -> None:
    data = shardc.compile("speech", folder, out, join={"ali": alignments}, holdout={"valid": 0.1})
    if len(data["valid"]) == 0:
        sys.exit("the corpus is too small to hold out a tenth of its utterances")
    width = data["train"][0]["feats"].shape[1]
    states = 1 + max(int(row["ali"].max(initial=0)) for split in data.values() for row in split)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.BatchNorm1d(width),
        nn.Conv1d(width, 64, kernel_size=5, padding=2),
        nn.ReLU(),
        nn.Conv1d(64, states, kernel_size=1),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def loss_and_accuracy(loader: shardc.Loader, step: int) -> tuple[torch.Tensor, float]:
        batch = loader[step]
        feats, ali, mask = (torch.from_numpy(batch[name]) for name in ["feats", "ali", "mask"])
        scores = model(feats.mT)
        # The alignments are padded with -100, which the loss ignores.
        loss = nn.functional.cross_entropy(scores, ali)
        return loss, (scores.argmax(dim=1) == ali)[mask].float().mean().item()

    unseen = data["valid"].padded().loader(batch_size=256)
    before, _ = loss_and_accuracy(unseen, 0)
    for epoch in range(5):
        # Each batch has utterances of similar length, and up to 4,000 frames with its padding.
        loader = data["train"].padded(4000).loader(max_tokens=4000, epoch=epoch)
        for step in range(len(loader)):
            torch.autograd.backward(loss_and_accuracy(loader, step)[0])
            optimizer.step()
            optimizer.zero_grad()

    after, accuracy = loss_and_accuracy(unseen, 0)
    print(f"{accuracy:.1%} of the held-out frames are right")
    print(f"loss {before:.3f} -> {after:.3f}")
    assert after < before


if __name__ == "__main__":
    main(*sys.argv[1:])
