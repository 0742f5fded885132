"""Tags each word of a treebank with its part of speech, from the word and its neighbours.

python examples/tagger.py train.conllu out
"""

import sys

import torch
from torch import nn

import shardc


def main(treebank: str, out: str) -> None:
    data = shardc.compile("conllu", treebank, out, min_count=2, holdout={"valid": 0.1})
    if len(data["valid"]) == 0:
        sys.exit("the treebank is too small to hold out a tenth of its sentences")
    tags = data.table("upos")
    torch.manual_seed(0)
    words = nn.Embedding(len(data.vocab), 32, padding_idx=data.vocab.specials["pad"])
    window = nn.Conv1d(32, len(tags), kernel_size=3, padding=1)
    optimizer = torch.optim.Adam([*words.parameters(), *window.parameters()], lr=0.01)

    def scores_and_tags(loader: shardc.Loader, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        batch = {name: torch.from_numpy(array) for name, array in loader[step].items()}
        return window(words(batch["ids"]).mT).mT[batch["mask"]], batch["upos"][batch["mask"]]

    unseen = data["valid"].padded().loader(batch_size=1024)
    before = nn.functional.cross_entropy(*scores_and_tags(unseen, 0)).item()
    for epoch in range(5):
        # Buckets put sentences of similar length into a batch, so that little of it is padding.
        loader = data["train"].padded().loader(batch_size=32, epoch=epoch, bucket=512)
        for step in range(len(loader)):
            nn.functional.cross_entropy(*scores_and_tags(loader, step)).backward()
            optimizer.step()
            optimizer.zero_grad()

    scores, expected = scores_and_tags(unseen, 0)
    after = nn.functional.cross_entropy(scores, expected).item()
    print(f"{(scores.argmax(dim=1) == expected).float().mean():.1%} right, starting with:")
    print(*tags.terms(scores[:10].argmax(dim=1)))
    print(f"loss {before:.3f} -> {after:.3f}")
    assert after < before


if __name__ == "__main__":
    main(*sys.argv[1:])
