"""The list that `Dataset.labels` gives if there are many classes."""

from typing import Any, NoReturn


class SharedLabels(list[str]):
    """A read-only list shared by all callers, so that `data.labels[i]` copies nothing."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("the dataset's labels cannot be changed. Change a copy: list(data.labels)")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
