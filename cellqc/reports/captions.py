"""Short captions for files that are shown together."""

import re
from collections.abc import Sequence
from os.path import commonprefix

_SEPARATOR_PATTERN = re.compile(r"([/_ .])")


def shorten_file_names(names: Sequence[str], max_length: int = 30) -> list[str]:
    """Return `names` without their common prefix and suffix, unless all fit in `max_length`.

    Long names in distinct directories are shortened to the directory.
    """
    if all(len(name) <= max_length for name in names):
        return list(names)
    token_lists = [_SEPARATOR_PATTERN.split(name) for name in names]
    if len(set(names)) > 1:
        prefix_length = len(commonprefix(token_lists))
        suffix_length = len(commonprefix([tokens[prefix_length:][::-1] for tokens in token_lists]))
        # A number alone is uninformative, so keep the preceding word.
        if all(
            "".join(tokens[prefix_length : len(tokens) - suffix_length]).isdecimal() for tokens in token_lists
        ):
            prefix_length = max(0, prefix_length - 2)
        token_lists = [tokens[prefix_length : len(tokens) - suffix_length] for tokens in token_lists]
    captions = [
        "".join(tokens).strip("/_ .") or name for tokens, name in zip(token_lists, names, strict=True)
    ]
    directories = [caption.rpartition("/")[0] for caption in captions]
    if (
        max(map(len, captions)) > max_length
        and all(directories)
        and len(set(directories)) == len(captions) > 1
    ):
        captions = directories
    half_length = max_length // 2
    return [
        caption if len(caption) <= max_length else f"{caption[: half_length - 1]}…{caption[-half_length:]}"
        for caption in captions
    ]
