"""Vicuna's tokenizer, as SentencePiece itself: no text ever becomes a control token."""

from __future__ import annotations

from collections.abc import Container, Sequence

from sentencepiece import SentencePieceProcessor

from leo_ros.errors import InputError, ModelError
from leo_ros.models.sources import member

MAX_CHARACTERS = 20_000


class Tokenizer:
    def __init__(self, source: str) -> None:
        path = member(source, "tokenizer.model")
        try:
            self._pieces = SentencePieceProcessor(model_file=str(path))
        except (OSError, RuntimeError, ValueError) as error:
            raise ModelError(f"{path} is damaged: {error}") from error
        self.size: int = self._pieces.vocab_size()
        self.bos: int = self._pieces.bos_id()
        self.eos: int = self._pieces.eos_id()

    def encode(self, text: str, reserved: Container[int] = ()) -> list[int]:
        """Ids of `text`, without BOS. Tokens in `reserved` are spelt as their bytes instead."""
        ids = []
        for token in self._pieces.encode(text.encode(errors="replace")):
            if token in reserved:
                spelt = self.piece(token).replace("\u2581", " ").encode()
                ids += [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in spelt]
            else:
                ids.append(token)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """The text, without control tokens and those added on top of the vocabulary."""
        known = [token for token in ids if token < self.size and token != self._pieces.unk_id()]
        return self._pieces.decode(known).strip()

    def piece(self, token: int) -> str:
        return self._pieces.id_to_piece(token)


def checked(text: str) -> str:
    """A user's text, trimmed."""
    if not text.strip():
        raise InputError("The text is empty.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The text has {len(text)} characters; the limit is {MAX_CHARACTERS}.")
    return text.strip()


def dialogue(
    tokenizer: Tokenizer,
    text: str,
    history: Sequence[tuple[str, str]],
    limit: int,
    opening: str = "USER: ",
    reserved: Container[int] = (),
) -> list[int]:
    """`USER: a ASSISTANT: b</s>USER: c ASSISTANT:` in at most `limit` tokens.

    `opening` stands for the first `USER: `. The oldest turns go first; the question is never cut.
    """
    turns = [f"{question} ASSISTANT: {answer}" for question, answer in history]
    turns.append(f"{checked(text)} ASSISTANT:")
    best, later = None, list[int]()
    for turn in reversed(turns):
        ids = tokenizer.encode(opening + turn, reserved) + later
        if len(ids) > limit:
            break
        best = ids
        later = [tokenizer.eos, *tokenizer.encode(f"USER: {turn}", reserved), *later]
    if best is None:
        raise InputError(f"The text takes {len(ids)} tokens; this model reads at most {limit}.")
    return best
