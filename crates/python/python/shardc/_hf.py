"""Gives batches the columns that models of `transformers` take. Only `collate` imports torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

# The label that PyTorch's losses ignore.
_IGNORED = -100


class Converter:
    """Converts the batches and the examples of one view, whose batches have these `columns`."""

    def __init__(
        self,
        columns: list[str],
        pad_id: int,
        is_padded_left: bool,
        has_type_ids: bool,
        has_classes: bool,
        tags: list[str],
        labels: str | None,
    ) -> None:
        if labels is not None and labels not in tags:
            raise ValueError(
                f"labels is {labels!r}, but the columns of tags are: {', '.join(tags) or 'none'}"
            )
        if "rejected_loss" in columns:
            raise ValueError(
                "a preference has two answers, but a model of transformers takes one. Compute the "
                "loss from the view's own batches, or compile the chosen answers alone"
            )
        if is_padded_left and "target_mask" in columns:
            raise ValueError("a decoder reads its target from the left. Remove side='left'")
        self._tags = labels or (tags[-1] if tags else None)
        if self._tags and "segments" in columns and "length" not in columns:
            raise ValueError("packed sentences would see each other in a tagger. Use a padded view")
        self._pad_id = pad_id
        self._is_padded_left = is_padded_left
        self._has_classes = has_classes
        self._is_packed = "segments" in columns and "length" not in columns
        self._has_target = "target_mask" in columns
        self._type_ids = "type_ids" if has_type_ids else "token_type_ids"

    def convert(self, columns: Columns) -> Columns:
        converted = {"input_ids": columns["ids"]}
        labels = self._labels(columns)
        if self._is_packed:
            # The padding is one more document, which sees no other.
            mask = columns["mask"]
            in_padding = np.cumsum(~mask, axis=-1) - 1
            converted["position_ids"] = np.where(mask, columns["positions"], in_padding)
            # A document's first id would be predicted from the end of the document before it.
            labels = np.where(columns["positions"] > 0, labels, _IGNORED)
        else:
            converted["attention_mask"] = columns["mask"].astype(np.int64)
            if self._type_ids in columns:
                converted["token_type_ids"] = columns[self._type_ids].astype(np.int64)
            is_per_id = labels.shape == columns["mask"].shape and labels.dtype.kind != "f"
            if self._is_padded_left and is_per_id:
                # A model with absolute positions, such as GPT-2, would count the padding.
                converted["position_ids"] = np.cumsum(columns["mask"], axis=-1) - columns["mask"]
        return converted | {"labels": labels}

    def _labels(self, columns: Columns) -> NDArray[Any]:
        if self._tags:
            return np.where(columns["mask"], columns[self._tags], _IGNORED)
        has_loss = "loss" in columns and np.shape(columns["loss"]) == columns["mask"].shape
        for name in ["labels", "label"]:
            if name in columns and not has_loss and (name == "labels" or not self._has_target):
                labels = np.asarray(columns[name])
                if labels.dtype.kind == "f":
                    return labels.astype(np.float32)
                # A row without a class has -1.
                is_missing = labels < 0 if self._has_classes else False
                return np.where(is_missing, _IGNORED, labels.astype(np.int64))
        if self._has_target:
            return np.where(columns["target_mask"], columns["target"], _IGNORED)
        is_trained = columns["mask"].copy()
        if has_loss:
            is_trained &= columns["loss"] != 0
        if self._is_padded_left:
            # A row's first id would be predicted from the padding before it.
            is_trained &= np.cumsum(columns["mask"], axis=-1) > 1
        return np.where(is_trained, columns["ids"], _IGNORED)

    def collate(self, batch: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return a model's keyword arguments for a batch, or for a list of examples."""
        import torch

        if not isinstance(batch, Mapping):
            batch = {name: self._stack(name, [row[name] for row in batch]) for name in batch[0]}
        if "input_ids" not in batch:
            raise ValueError("collate takes the batches of view.hf(), not those of the view itself")
        arguments: dict[str, Any] = {name: torch.as_tensor(batch[name]) for name in batch}
        if not self._is_packed:
            return arguments
        if "attention_mask" in arguments:
            raise ValueError("this is the collate of a packed view, but the batch is a padded one")
        # `Trainer` removes the columns that its model does not take.
        if "position_ids" not in arguments:
            raise ValueError(
                "this model takes no position_ids, so packed rows would see each other. "
                "Use a padded view"
            )
        positions = arguments["position_ids"].flatten()
        starts = torch.nonzero(positions == 0).flatten()
        bounds = torch.cat([starts, starts.new_tensor([len(positions)])]).to(torch.int32)
        longest = int(bounds.diff().max()) if len(starts) else 0
        # With its cache, a model ignores the positions when it makes its attention mask.
        return arguments | {
            "use_cache": False,
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
        }

    def _stack(self, name: str, values: list[Any]) -> NDArray[Any]:
        """Stack the values that some examples have in the column `name`, padded to the longest."""
        rows = [np.asarray(value) for value in values]
        if rows[0].ndim != 1 or rows[0].dtype.kind == "f":
            return np.stack(rows)
        pad = {"input_ids": self._pad_id, "labels": _IGNORED}.get(name, 0)
        width = max(map(len, rows))
        stacked = np.full((len(rows), width), pad, rows[0].dtype)
        for slots, row in zip(stacked, rows, strict=True):
            start = width - len(row) if self._is_padded_left else 0
            slots[start : start + len(row)] = row
        return stacked
