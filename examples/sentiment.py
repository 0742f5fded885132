"""Classifies reviews by the mean of their words' GloVe vectors.

python examples/sentiment.py aclImdb/ glove.6B.50d.txt out
"""

import sys

import torch
from torch import nn

import shardc


def main(reviews: str, glove: str, out: str) -> None:
    data = shardc.compile(
        "labels",
        reviews,
        out,
        labels=["neg", "pos"],
        embeddings=glove,
        normalize="lower",
        tokenizer="words",
        oov="drop",
    )
    vectors = torch.tensor(data.vocab.vectors)
    torch.manual_seed(0)
    model = nn.Linear(vectors.shape[1], len(data.labels))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    def predict(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        sums = (vectors[ids] * mask[..., None]).sum(dim=1)
        scores: torch.Tensor = model(sums / mask.sum(dim=1, keepdim=True).clamp(min=1))
        return scores

    losses, view = [], data["train"].padded(max_len=256)
    for epoch in range(30):
        total = 0.0
        for batch in view.loader(batch_size=32, epoch=epoch):
            ids, mask, label = (torch.from_numpy(batch[name]) for name in ["ids", "mask", "label"])
            loss = nn.functional.cross_entropy(predict(ids, mask), label)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item() * len(label)
        losses.append(total / len(view))

    for text in ["A wonderful film, I loved it.", "Dull, awful and far too long."]:
        ids = torch.from_numpy(data.encode(text))[None]
        print(data.labels[predict(ids, torch.ones_like(ids)).argmax()], text)
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    assert losses[-1] < losses[0]


if __name__ == "__main__":
    main(*sys.argv[1:])
