"""A chat model: in this process through transformers, or behind an OpenAI-compatible server."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import urllib3
from PIL import Image

from leo_ros.errors import InputError, ModelError

Message = dict[str, Any]
TEMPERATURE = 0.7
KEY = "LEO_API_KEY"
"""Not OPENAI_API_KEY, which would then go to whatever server is named."""
_RETRIES = urllib3.Retry(
    4, allowed_methods=None, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=1
)


class Reply(NamedTuple):
    text: str
    whole: bool
    """False if the limit on tokens cut it off."""


Chat = Callable[[list[Message], int, int], Reply]
"""From messages, a seed, and the most tokens to write."""


def conversation(
    system: str, examples: Sequence[tuple[str, str]], text: str, images: Sequence[np.ndarray] = ()
) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": system}]
    for asked, answer in examples:
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
    parts: list[Message] = [{"type": "image_url", "image_url": {"url": _url(x)}} for x in images]
    content = [*parts, {"type": "text", "text": text}] if parts else text
    return [*messages, {"role": "user", "content": content}]


def _url(image: np.ndarray) -> str:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def connect(model: str, server: str | None = None, images: bool = False) -> Chat:
    """`model` is the server's name for it, or else a folder or a name on the Hugging Face hub."""
    return Local(model, images) if server is None else Remote(model, server)


class Remote:
    def __init__(self, model: str, server: str) -> None:
        if not server.startswith(("http://", "https://")):
            raise InputError(
                "--server must start with http:// or https://, and usually ends in /v1"
            )
        self.model, self.url = model, f"{server.rstrip('/')}/chat/completions"
        key = os.environ.get(KEY, "").strip()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def __call__(self, messages: list[Message], seed: int, tokens: int) -> Reply:
        body = {"messages": messages, "temperature": TEMPERATURE, "max_tokens": tokens}
        try:
            response = urllib3.request(
                "POST",
                self.url,
                json=body | {"model": self.model, "seed": seed},
                headers=self._headers,
                retries=_RETRIES,
                redirect=False,
                timeout=urllib3.Timeout(connect=10, read=600),
            )
        except urllib3.exceptions.HTTPError as error:
            raise ModelError(f"{self.url} does not answer: {error}") from error
        try:
            choice = response.json()["choices"][0]
            return Reply(
                choice["message"]["content"] or "", choice.get("finish_reason") != "length"
            )
        except (ValueError, LookupError, TypeError) as error:
            hint = f" Put its key in ${KEY}." * (response.status in (401, 403))
            said = response.data[:300].decode(errors="replace")
            raise ModelError(f"{self.url} answered {response.status}: {said}{hint}") from error


class Local:
    def __init__(self, model: str, images: bool) -> None:
        import torch
        import transformers as hf

        kinds: Any = (
            (hf.AutoProcessor, hf.AutoModelForImageTextToText)
            if images
            else (hf.AutoTokenizer, hf.AutoModelForCausalLM)
        )
        dtype = "auto" if torch.cuda.is_available() else torch.float32
        try:
            self._reader = kinds[0].from_pretrained(model, trust_remote_code=False)
            self._model = kinds[1].from_pretrained(
                model, dtype=dtype, device_map="auto", trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            what = "a model that sees images" if images else "a language model"
            raise ModelError(f"Cannot load {model} as {what}: {str(error)[:300]}") from error
        if not self._reader.chat_template:
            raise ModelError(f"{model} has no chat template: choose an instruction-tuned model.")
        self._images = images

    def __call__(self, messages: list[Message], seed: int, tokens: int) -> Reply:
        import torch

        if self._images:  # A processor takes every message in parts.
            messages = [
                x | {"content": [{"type": "text", "text": x["content"]}]}
                if isinstance(x["content"], str)
                else x
                for x in messages
            ]
        given = self._reader.apply_chat_template(
            messages,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self._model.device)
        torch.manual_seed(seed)
        ids = self._model.generate(
            **given, do_sample=True, temperature=TEMPERATURE, max_new_tokens=tokens
        )[0, given["input_ids"].shape[1] :]
        return Reply(self._reader.decode(ids, skip_special_tokens=True), len(ids) < tokens)
