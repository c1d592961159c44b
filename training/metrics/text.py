"""Scores of answers and captions against their references."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Callable, Sequence

import numpy as np

log = logging.getLogger(__name__)

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)
NUMBERS = dict(enumerate(_COUNTING.split()))
_RESPELT = {
    "letf|let": "left",
    "tehre": "there",
    "rigth|rght": "right",
    "behine": "behind",
    "tv": "TV",
    "chai": "chair",
    "wasing": "washing",
    "waslked": "walked",
    "oclock|o' +clock": "o'clock",
    "none": "zero",
    **{str(number): word for number, word in NUMBERS.items()},
    "23": "twenty-three",
}


def normalised(answer: str) -> str:
    """As LEO's authors clean both sides before they score a question."""
    text = re.sub(r"[^a-z0-9,'\s:-]", "", re.sub(" +", " ", answer.lower().strip(" ")))
    for wrong, right in _RESPELT.items():
        text = re.sub(rf"\b(?:{wrong})\b", right, text)
    text = re.sub(r"\b([a-zA-Z]+)[0-9]\b", r"\1", text)
    for article in ("a", "an", "the"):
        text = re.sub(rf"\b{article} ([a-zA-Z]+)", r"\1", text)
    return re.sub(r"\bbackwards\b", "backward", text)


def matches(answer: str, references: Sequence[str], published: bool = False) -> tuple[bool, bool]:
    """Strict and refined exact match of normalised texts. Refined: one contains the other.

    As `published`, an empty text is contained in any, and the first refined match hides a later
    strict one.
    """
    packed = "".join(answer.split())
    near = [
        reference
        for reference in references
        if (packed in (other := "".join(reference.split())) or other in packed)
        and (published or (packed and other))
    ]
    return answer in (near[:1] if published else near), bool(near)


class NGrams:
    """CIDEr, BLEU-4, ROUGE-L and METEOR 1.5 by the COCO caption toolkit, on text as it is."""

    def __init__(self) -> None:
        from pycocoevalcap.bleu.bleu import Bleu
        from pycocoevalcap.cider.cider import Cider
        from pycocoevalcap.meteor.meteor import Meteor
        from pycocoevalcap.rouge.rouge import Rouge

        self._bleu, self._others = Bleu(4), {"cider": Cider, "rouge_l": Rouge, "meteor": Meteor}
        if not shutil.which("java"):
            log.warning("METEOR is left out: it needs Java.")
            del self._others["meteor"]

    def __call__(
        self, answers: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, float]:
        said = {i: [_one_line(text)] for i, text in enumerate(answers)}
        true = {i: [_one_line(text) for text in texts] for i, texts in enumerate(references)}
        figures = {name: kind().compute_score(true, said)[0] for name, kind in self._others.items()}
        return figures | {"bleu_4": self._bleu.compute_score(true, said, verbose=0)[0][3]}


def _one_line(text: str) -> str:
    """METEOR's process reads a line a sample, with bars between its texts."""
    return " ".join(text.replace("|||", " ").split())


def similarity() -> Callable[[Sequence[str], Sequence[str]], float]:
    """Loads the model. The function gives the mean cosine between each answer and its reference."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(SENTENCE_MODEL)

    def mean_cosine(answers: Sequence[str], references: Sequence[str]) -> float:
        a, b = (model.encode(list(x), normalize_embeddings=True) for x in (answers, references))
        return float(np.sum(a * b, axis=1).mean())

    return mean_cosine
