"""Turn class names into prompts for SigLIP, whose tokenizer deletes punctuation and letter case."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

PROMPT_TEMPLATE = "a photo of a {}."

# Punctuation that has a meaning, and its words, in order of application. A hyphen within a word has none.
_SYMBOL_WORDS = {
    r"(?<=\d)\.(?=\d)|(?<=\d),(?=\d{1,2}(?!\d))": "point",
    r"(?<=\d)\s?[-:]\s?(?=\d)": "to",
    r"(?<=\d)/(?=\d)": "over",
    r"(?<!\w)-(?=\d)": "minus",
    r"(?<=[^\W\d]\w)\+(?![\w+])": "positive",
    r"(?<=[^\W\d]\w)-(?![\w-])": "negative",
    r"\+": "plus",
    r"(?<=\w)-(?![\w-])": "minus",
    r"#(?=\d)": "number",
    r"#": "sharp",
    r"<=": "at most",
    r">=": "at least",
    r"<": "less than",
    r">": "more than",
    r"%": "percent",
    r"&": "and",
}


def create_prompts(class_names: Sequence[str]) -> list[str]:
    """Return a prompt for each of `class_names`, with meaningful punctuation spelled out.

    `HER2+` becomes "her2 positive", and `grade 1.5` "grade 1 point 5". Where two names differ only in the case of a
    single letter, they become "uppercase a" and "lowercase a". Other names may still tokenize alike.
    """
    phrases = [_spell_out_symbols(name) for name in class_names]
    phrase_counts = Counter(phrase.lower() for phrase in phrases)
    phrases = [_spell_out_case(phrase) if phrase_counts[phrase.lower()] > 1 else phrase for phrase in phrases]
    return [PROMPT_TEMPLATE.format(" ".join(phrase.lower().split())) for phrase in phrases]


def _spell_out_symbols(name: str) -> str:
    """Return the class `name` with meaningful punctuation as words, such as "HER2 positive" for "HER2+".

    Underscores and camel case become spaces. A name that is only punctuation becomes its Unicode character names.
    """
    if all(character in string.punctuation for character in name):
        return " ".join(map(unicodedata.name, name))
    phrase = re.sub(r"[\s_]+|(?<=[a-z])(?=[A-Z])", " ", name).replace("\N{MINUS SIGN}", "-")
    for pattern, words in _SYMBOL_WORDS.items():
        phrase = re.sub(pattern, f" {words} ", phrase)
    return phrase


def _spell_out_case(phrase: str) -> str:
    """Return `phrase` with "uppercase" or "lowercase" before each one-letter word, such as "type uppercase A"."""
    return re.sub(
        r"\b[^\W\d]\b", lambda match: f"{'uppercase' if match[0].isupper() else 'lowercase'} {match[0]}", phrase
    )
