"""Tags named entities, from each word's id and its characters. Characters help with unknown names.

python examples/ner.py conll2003/train.txt form,xpos,chunk,ner out
"""

import sys

import torch
from torch import nn

import shardc


def main(sentences: str, columns: str, out: str) -> None:
    holdout = {"valid": 0.1}
    data = shardc.compile(
        "conllu", sentences, out, columns=columns, normalize="lower", min_count=2, holdout=holdout
    )
    if len(data["valid"]) == 0:
        sys.exit("the file is too small to hold out a tenth of its sentences")
    tags, chars = data.table("ner"), data.table("char")
    torch.manual_seed(0)
    words = nn.Embedding(len(data.vocab), 32, padding_idx=data.vocab.specials["pad"])
    letters = nn.Embedding(len(chars), 16, padding_idx=chars.specials["pad"])
    window = nn.Conv1d(32 + 16, len(tags), kernel_size=3, padding=1)
    optimizer = torch.optim.Adam(nn.ModuleList([words, letters, window]).parameters(), lr=0.02)

    def scores_and_tags(loader: shardc.Loader, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        batch = {name: torch.from_numpy(array) for name, array in loader[step].items()}
        # The characters keep their capitals, although the words are lowercased.
        spellings = letters(batch["chars"]).amax(dim=2)
        scores = window(torch.cat([words(batch["ids"]), spellings], dim=2).mT).mT
        return scores[batch["mask"]], batch["ner"][batch["mask"]]

    unseen = data["valid"].padded(chars=12).loader(batch_size=2048)
    before = nn.functional.cross_entropy(*scores_and_tags(unseen, 0)).item()
    for epoch in range(5):
        loader = data["train"].padded(chars=12).loader(batch_size=32, epoch=epoch, bucket=512)
        for step in range(len(loader)):
            nn.functional.cross_entropy(*scores_and_tags(loader, step)).backward()
            optimizer.step()
            optimizer.zero_grad()

    scores, expected = scores_and_tags(unseen, 0)
    after = nn.functional.cross_entropy(scores, expected).item()
    is_right = (scores.argmax(dim=1) == expected)[expected != tags["O"]]
    print(f"{is_right.float().mean():.1%} of the held-out words in entities are right")
    print(f"loss {before:.3f} -> {after:.3f}")
    assert after < before


if __name__ == "__main__":
    main(*sys.argv[1:])
