"""The papers' recipes by name, with their hyperparameters, and the overrides that they study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from leo_ros.models.specs import Source
from leo_ros_training.papers.settings import (
    ACTIONS,
    CAPTIONS,
    RSCAN,
    SCANNED,
    SCANNET,
    Classification,
    Distillation,
    FewShot,
    LeoSettings,
    Reconstruction,
    Schedule,
    Settings,
    ShapeSettings,
    ShapeTuning,
    Speed,
)

Changes = Mapping[str, Any]
"""What a configuration file could say."""


class Recipe(NamedTuple):
    about: str
    trainer: str
    """A function of this package, as module:name."""
    follows: str | None
    """The recipe whose output --from names."""
    settings: Settings
    overrides: Mapping[str, Changes]


_13B = {"13b": {"llm": "hf://lmsys/vicuna-13b-v1.1"}}

# LEO's tables 16 and 17. A short run warms up for a quarter of its steps.
_LEO_ALIGN = LeoSettings(
    mix=dict.fromkeys(CAPTIONS, 1.0),
    llm=Source("hf://huangjy-pku/vicuna-7b"),
    pointnet=Source("hf://datasets/huangjy-pku/LEO_data/pointnetpp_vil3dref.pth"),
    optimiser=Schedule(rate=3e-4, batch=80, epochs=10, warm_up=0.25, warm_up_steps=400, clip=5),
    speed=Speed(micro_batch=4, per_row=4, cache_gb=20),
    from_scratch=True,
)
_LEO_MIX = dict.fromkeys((*SCANNET, *RSCAN), 1.0) | {"objnav": 0.02, "cliport": 0.05}
_LEO_TUNE = replace(
    _LEO_ALIGN,
    mix=_LEO_MIX,
    image_encoder=Source("hf://timm/convnext_base.clip_laion2b/model.safetensors"),
    clip=Source("hf://timm/resnet50_clip.openai"),
    optimiser=replace(_LEO_ALIGN.optimiser, rate=3e-5),
    from_scratch=False,
)
_NO_EYES = {"image_encoder": None, "clip": None}
_LEO_ABLATIONS: dict[str, Changes] = {
    "no-align": {"from_scratch": True},
    "partial-data": {"mix": {name: share / 10 for name, share in _LEO_MIX.items()}},
    "scannet-only": {"mix": dict.fromkeys((*RSCAN, *ACTIONS), 0), **_NO_EYES},
    "no-act": {"mix": dict.fromkeys(ACTIONS, 0), **_NO_EYES},
}

# ShapeLLM's table 16. The floors are the authors' least rate, 1e-6.
_PRETRAIN = Schedule(rate=5e-5, batch=512, epochs=300, warm_up=1 / 30, floor=0.02, precision="fp32")
_BASE_RATE = {"optimiser": {"rate": 1e-4, "floor": 0.01}}
_BASE_VIT = "hf://timm/vit_base_patch32_clip_384.openai_ft_in12k_in1k/model.safetensors"
_RECONSTRUCT = Reconstruction(
    mix={"openshape": 1.0},
    vit=Source("hf://timm/eva_large_patch14_336.in22k_ft_in22k_in1k/model.safetensors"),
    optimiser=_PRETRAIN,
    speed=Speed(micro_batch=64),
)
_DISTIL = Distillation(mix=_RECONSTRUCT.mix, optimiser=_PRETRAIN, speed=_RECONSTRUCT.speed)
_CLASSIFY = Classification(
    mix={"modelnet40": 1.0},
    points=1024,
    groups=64,
    drop_path=0.2,
    augment="scale",
    optimiser=replace(_PRETRAIN, rate=1e-5, batch=32, floor=0.1, clip=10),
    speed=Speed(micro_batch=32),
)
_SCANS: dict[str, Changes] = {
    name: {
        "mix": {"modelnet40": 0, name: 1},
        "points": 2048,
        "groups": 128,
        "augment": "turn",
        "optimiser": {"rate": 2e-5, "floor": 0.05},
    }
    for name in SCANNED
}
# The paper gives no values for few-shot. These are from its authors' configuration.
_FEW_SHOT = FewShot(
    mix={"modelnet40-few-shot": 1.0},
    points=1024,
    groups=64,
    augment="turn",
    optimiser=replace(_CLASSIFY.optimiser, rate=5e-4, epochs=150, warm_up=1 / 15, floor=0.002),
    speed=_CLASSIFY.speed,
)

# One epoch meets most clouds once, so alignment keeps no features.
_SHAPE_ALIGN = ShapeSettings(
    mix={"shapellm-align": 1.0},
    previous=Source("hf://qizekun/ReConV2/zeroshot/large/best_lvis.pth"),
    llm=Source("hf://lmsys/vicuna-7b-v1.1"),
    optimiser=Schedule(rate=2e-3, batch=256, epochs=1, warm_up=0.03, weight_decay=0, clip=1),
    speed=Speed(micro_batch=32, checkpointing=True),
)
_SHAPE_TUNE = ShapeTuning(
    mix={"shapellm-general": 1.0},
    llm=_SHAPE_ALIGN.llm,
    optimiser=replace(_SHAPE_ALIGN.optimiser, rate=2e-5, batch=128),
    speed=Speed(micro_batch=16, checkpointing=True, cache_gb=20),
)
_INPUTS: dict[str, Changes] = {
    "no-prompts": {"prompts": 0},
    **{
        name: {"features": kept}
        for x in _SHAPE_ALIGN.features
        for name, kept in (
            (f"no-{x}", [other for other in _SHAPE_ALIGN.features if other != x]),
            (f"only-{x}", [x]),
        )
    },
}

RECIPES = {
    "leo-align": Recipe(
        "LEO learns to caption objects and scenes",
        "leo:train",
        None,
        _LEO_ALIGN,
        {"as-released": {"optimiser": {"epochs": 5}}, **_13B},
    ),
    "leo-tune": Recipe(
        "LEO learns to answer, chat, plan, navigate and manipulate",
        "leo:train",
        "leo-align",
        _LEO_TUNE,
        _LEO_ABLATIONS | _13B,
    ),
    "recon-reconstruct": Recipe(
        "ReCon++ learns to rebuild hidden patches",
        "recon:reconstruct",
        None,
        _RECONSTRUCT,
        {
            "causal": {"masking": "causal"},
            "1k": {"points": 1024, "groups": 64},
            "base": {"width": 768, "depth": 12, "vit": _BASE_VIT, **_BASE_RATE},
            "small": {"width": 384, "depth": 12, "vit": None},
        },
    ),
    "recon-distil": Recipe(
        "ReCon++ learns CLIP's features of views and texts",
        "recon:distil",
        "recon-reconstruct",
        _DISTIL,
        {
            "stop-gradient": {"stop_gradient": True},
            "single-view": {"multi_view": False},
            "base": _BASE_RATE,
        },
    ),
    "recon-classify": Recipe(
        "ReCon++ is fine-tuned as a classifier",
        "classify:train",
        "recon-distil",
        _CLASSIFY,
        {"8k": {"points": 8192, "groups": 512}, **_SCANS},
    ),
    "recon-few-shot": Recipe(
        "ReCon++ is fine-tuned and scored on each few-shot fold",
        "classify:few_shot",
        "recon-distil",
        _FEW_SHOT,
        {},
    ),
    "shapellm-align": Recipe(
        "ShapeLLM's projector learns from captions",
        "shapellm:align",
        "recon-distil",
        _SHAPE_ALIGN,
        {"as-released": {"optimiser": {"rate": 1e-3}}, **_13B, **_INPUTS},
    ),
    "shapellm-tune": Recipe(
        "ShapeLLM learns to follow instructions",
        "shapellm:tune",
        "shapellm-align",
        _SHAPE_TUNE,
        {
            "lora": {"lora": {}, "optimiser": {"rate": 2e-4}},
            "parts": {"mix": {"shapellm-general": 0, "shapellm-parts": 1}},
            **_INPUTS,
        },
    ),
}
