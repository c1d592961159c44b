"""SigLIP with its real weights, against transformers in fp32."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import transformers

from leo_ros.errors import InputError
from leo_ros.models import siglip
from leo_ros.models.siglip_export import checkpoint
from leo_ros.models.sources import locate


@pytest.fixture(scope="module")
def model():
    return siglip.Siglip()


@pytest.fixture(scope="module")
def reference():
    return transformers.SiglipModel.from_pretrained(checkpoint())


@torch.inference_mode()
def assert_same_directions(ours, tower, x):
    theirs = torch.nn.functional.normalize(tower(x).pooler_output).numpy()
    assert (ours * theirs).sum(1).min() > 0.99


def assert_images_agree(model, reference, images):
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    assert_same_directions(model.images(images), reference.vision_model, pixels)


def test_flat_drawings_keep_their_embedding_and_their_name(model, reference):
    images = np.full((2, 224, 224, 3), 128, np.uint8)
    cv2.circle(images[0], (100, 120), 70, (30, 200, 30), -1)
    cv2.rectangle(images[1], (40, 50), (170, 180), (240, 230, 20), -1)
    assert_images_agree(model, reference, images)
    scores = model.images(images) @ model.texts(["a green circle", "a yellow square"]).T
    assert scores.argmax(1).tolist() == [0, 1]
    np.testing.assert_array_equal(model.images(images[1:]), model.images(images)[1:])


def test_photos_keep_their_embedding(model, reference, shared_data):
    files = sorted(shared_data.glob("tabletop/*/*/color.*"))[::20]
    images = np.stack([cv2.resize(cv2.imread(str(f))[..., ::-1], (224, 224)) for f in files])
    assert_images_agree(model, reference, images)


def test_texts_keep_their_embedding(model, reference):
    texts = ["a photo of a power drill", "The Purple block!", "very " * 99]
    files = "spiece.model", "tokenizer_config.json", "special_tokens_map.json"
    folder = locate(f"hf://{siglip.NAME}@{siglip.REVISION}", *files)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt").input_ids
    assert_same_directions(model.texts(texts), reference.text_model, ids)
    np.testing.assert_array_equal(model.texts(["a </s> mug"]), model.texts(["a s mug"]))


def test_empty_and_wrong_input(model):
    assert model.texts([]).shape == model.images(np.zeros((0, 224, 224, 3))).shape == (0, 768)
    with pytest.raises(InputError, match="uint8"):
        model.images(np.zeros((1, 224, 224, 3)))


def test_torch_stays_out_of_the_process():
    script = (
        "import sys; from leo_ros.models.siglip import Siglip; Siglip().texts(['mug']); "
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(siglip.__file__).parents[2])
