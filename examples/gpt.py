"""Trains a tiny GPT on packed rows. Each run takes STEPS more steps from where the last stopped.

python examples/gpt.py corpus/ out checkpoint.pt STEPS
"""

import os
import sys

import torch
from torch import nn

import shardc

LENGTH, WIDTH, HEADS = 64, 64, 2


class GPT(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, words)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        ids, segments = batch["ids"], batch["segments"]
        # Each word attends to earlier words of its own row, and predicts the row's next word.
        sees = (segments[:, :, None] == segments[:, None, :]).tril().repeat_interleave(HEADS, dim=0)
        states = self.layer(self.words(ids) + self.places(batch["positions"]), src_mask=~sees)
        goes_on = segments[:, :-1] == segments[:, 1:]
        return nn.functional.cross_entropy(self.head(states[:, :-1][goes_on]), ids[:, 1:][goes_on])


def main(corpus: str, out: str, checkpoint: str, steps: str) -> None:
    # For subwords, give tokenizer="tokenizer.json" in place of max_words.
    data = shardc.compile("text", corpus, out, max_words=2000)
    view = data["train"].packed(LENGTH)
    torch.manual_seed(0)
    model = GPT(len(data.vocab))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    state, losses = None, []
    if os.path.exists(checkpoint):
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        state, losses = saved["loader"], saved["losses"]

    loader, step = view.loader(batch_size=16, resume=state), 0
    for _ in range(int(steps)):
        if step == len(loader):
            loader, step = view.loader(batch_size=16, epoch=loader.state(step)["epoch"] + 1), 0
        loss = model({name: torch.from_numpy(array) for name, array in loader[step].items()})
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        step += 1

    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "losses": losses}
    torch.save(saved | {"loader": loader.state(step)}, checkpoint)
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    assert losses[-1] < losses[0]


if __name__ == "__main__":
    main(*sys.argv[1:])
