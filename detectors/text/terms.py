"""Splits prose into terms, in any language, so that a paraphrase shares most of them."""

import re

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fff\u3040-\u9fff\uac00-\ud7af"
# `\w` leaves out the vowel signs of Indic scripts.
_TERM = re.compile(rf"([{_UNSPACED}]+)|(\d+(?:[.,:]\d+)*)|((?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+)")
_PAIR = re.compile(f"[{_UNSPACED}]")
_STEM, _ENDING = 5, 3  # letters, so that "check" and "checking" are one term


def terms_of(text: str) -> list[str]:
    """Stems, numbers and, in a script that has no spaces, pairs of characters.

    >>> terms_of("checking 3.5 checks: 谢谢你")
    ['check', '3.5', 'check', '谢谢', '谢你']
    """
    terms: list[str] = []
    for run, number, word in _TERM.findall(text):
        if run:
            terms += (run[at : at + 2] for at in range(max(len(run) - 1, 1)))
        elif word.isalpha():
            terms.append(word[: max(_STEM, len(word) - _ENDING)])
        else:
            terms.append(number or word)
    return terms


def word_count(terms: set[str]) -> float:
    """Pairs of characters overlap, so two of them make one word."""
    return sum(0.5 if _PAIR.match(term) else 1 for term in terms)
