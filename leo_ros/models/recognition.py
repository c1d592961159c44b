"""Open-vocabulary labels, and which objects a spoken name fits, from SigLIP."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from scipy.special import logsumexp, softmax

from leo_ros.models import siglip
from leo_ros.models.cache import cached, digest
from leo_ros.models.forms import forms
from leo_ros.perception.colors import COLORS, Gain, name_color, scene_gain
from leo_ros.perception.scene import Scene, SceneObject, View
from leo_ros.perception.vocabulary import plural, vocabulary

_PROMPT = "a photo of a {}"
_SCALE = 117.3
"""SigLIP's learned factor from a cosine to a logit."""
_LIKELY = 0.3
"""The probability from which a label, or the labels that a name covers, may be put to an object."""
_POSSIBLE = 0.04
"""The same for an object whose own label is hard to tell from those."""
_CERTAIN = 0.7
_BAR = 0.8
"""Set so that an absent thing's name matches something on a full table under one time in ten."""
_NARROW = 3
"""A name that covers more labels, such as "box", says little about an object."""
_BENEFIT = 3.3
"""In logits: how far under the bar a thing may be that is plainly of the kind named."""
_LEAD = 2.0
"""In logits: an object that matches a name this much less than another is not the one meant."""
_WALLS = ("plain painted wall", "corner of two plain walls")
_FURNITURE = 0.5
"""Metres of height from which an object may be a scrap of wall, and its size says more."""


def crop(view: View) -> np.ndarray:
    """The object in its surroundings. Cut out along a real depth mask, it is named far worse."""
    return cv2.resize(view.image, (siglip.SIZE, siglip.SIZE), interpolation=cv2.INTER_CUBIC)


def is_hollow(item: SceneObject) -> bool:
    return bool(forms([item]).hollow[0])


class Recogniser:
    def __init__(self, model: siglip.Siglip) -> None:
        self.model = model
        self.labels = np.array(list(vocabulary().sizes))
        self._least, self._most = np.transpose(list(vocabulary().sizes.values()))
        self._prior = 1.5 * np.isin(self.labels, list(vocabulary().common))
        self._solid = ~np.isin(self.labels, list(vocabulary().hollow))
        self._thinner = np.array([vocabulary().thinner_than.get(x, 1) for x in self.labels])
        self._taller = np.array([vocabulary().taller_than.get(x, 0) for x in self.labels])
        counts = [len(looks) for looks in vocabulary().looks.values()]
        self._starts = np.cumsum([0, *counts[:-1]])
        self.embeddings: WeakKeyDictionary[View, np.ndarray] = WeakKeyDictionary()
        self._named: dict[tuple[SceneObject, int, Gain], SceneObject] = {}
        self._looking = threading.Lock()
        self.text = lru_cache(1024)(self._text)

    def _text(self, name: str) -> np.ndarray:
        if name in self._stored:
            return self._stored[name]
        return self.model.texts([_PROMPT.format(name)])[0]

    @cached_property
    def _stored(self) -> dict[str, np.ndarray]:
        """Text embeddings of the vocabulary but for its plurals, made once and kept on disk."""
        known = vocabulary()
        singular = set(known.names) - set(map(plural, known.names))
        names = sorted(singular.union(_WALLS, *known.looks.values()))
        texts = list(map(_PROMPT.format, names))

        def build(folder: Path) -> None:
            # A tower of its own, so that the memory is given back afterwards.
            np.save(folder / "table.npy", siglip.Siglip(self.model.settings).texts(texts))

        folder = cached(f"vocabulary-{digest(siglip.REVISION, *texts)}", build)
        return dict(zip(names, np.load(folder / "table.npy"), strict=True))

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array([self._stored[x] for looks in vocabulary().looks.values() for x in looks])

    @cached_property
    def label_embeddings(self) -> np.ndarray:
        return self._table[self._starts]

    def label(self, scene: Scene, look: bool = True) -> Scene:
        """The scene with labels and colours. Only `look` embeds new views, or loads a model."""
        if look:
            with self._looking:
                for pile in _piles(scene.objects):
                    self._look_at_one(pile)
                for view in (view for item in scene.objects for view in item.views):
                    if view not in self.embeddings:
                        self.embeddings[view] = self.model.images(crop(view)[None])[0]
        earlier, named, gain = self._named, {}, scene_gain(scene.objects)
        known = self.embeddings if look or "_stored" in vars(self) else {}
        for item in scene.objects:
            embeddings = [known[view] for view in item.views if view in known]
            key = (item, len(embeddings), gain)
            named[key] = earlier.get(key) or _seen(item, embeddings, gain)
        new = [key for key in named if key[1] and key not in earlier]
        for key, label in zip(
            new, self._labels([named[k] for k in new]) if new else (), strict=True
        ):
            named[key] = replace(named[key], label=label)
        self._named = named
        return replace(scene, objects=tuple(named.values()))

    def _look_at_one(self, pile: list[SceneObject]) -> None:
        """Gives all new views of a pile the embedding of one typical piece."""
        views = [view for item in pile for view in item.views]
        known = next((self.embeddings[view] for view in views if view in self.embeddings), None)
        if known is None:
            typical = sorted(pile, key=lambda item: item.size[0])[len(pile) // 4]
            known = self.model.images(crop(typical.views[0])[None])[0]
        for view in views:
            self.embeddings.setdefault(view, known)

    def _labels(self, objects: Sequence[SceneObject]) -> list[str]:
        """The likeliest of each. "Cup or mug" is a cup; "pencil, block or sponge" is none."""
        shares = self.shares(objects)
        best = shares.argmax(axis=1)
        sure = (shares @ self._covers.T * self._covers.T[best]).max(axis=1) >= _LIKELY
        return np.where(sure, self.labels[best], [item.label for item in objects]).tolist()

    @cached_property
    def _covers(self) -> np.ndarray:
        """(labels, labels): what each may mean as a name."""
        return np.array([self.covered(label) for label in self.labels.tolist()], float)

    def knows(self, name: str) -> bool:
        """Whether the words are one name, as "mustard bottle" is."""
        return name in vocabulary().names

    def covered(self, name: str) -> np.ndarray:
        """Which labels the words may mean. They must be `is_listed`."""
        return np.isin(self.labels, list(vocabulary().names[listed_ending(name)]))

    def logits(self, objects: Sequence[SceneObject]) -> np.ndarray:
        """(objects, labels): likeness, less penalties where depth speaks against a label."""
        likeness = np.maximum.reduceat(_embeddings(objects) @ self._table.T, self._starts, axis=1)
        return _SCALE * likeness + self._prior - self._penalties(objects)

    def shares(self, objects: Sequence[SceneObject]) -> np.ndarray:
        """(objects, labels): probabilities. They leave out that of being a piece of wall."""
        tall = np.reshape([item.size[2] > _FURNITURE for item in objects], (-1, 1))
        likeness = _embeddings(objects) @ np.transpose([self._stored[wall] for wall in _WALLS])
        wall = _SCALE * likeness.max(axis=1, keepdims=True)
        return softmax(np.hstack([self.logits(objects), np.where(tall, wall, -np.inf)]), 1)[:, :-1]

    def chances(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        return self.shares(objects) @ self.covered(name)

    def may_be_part(self, name: str, sizes: np.ndarray) -> np.ndarray:
        """Which of the (N, 3) boxes may be all or much of such a thing."""
        longest = sizes.max(axis=1, keepdims=True)
        fitting = (0.4 * self._least < longest) & (longest < self._most)
        return (fitting & (sizes[:, 2:] >= self._taller * self._least)) @ self.covered(name)

    def _penalties(self, objects: Sequence[SceneObject]) -> np.ndarray:
        sizes = np.reshape([item.size for item in objects], (-1, 3))
        longest, shortest = sizes.max(axis=1, keepdims=True), sizes.min(axis=1, keepdims=True)
        misfit = np.abs(np.log(longest / np.clip(longest, self._least, self._most)))
        hollow, outline = (flags[:, None] for flags in forms(objects))
        wrong_form = (shortest > self._thinner * longest) | (sizes[:, 2:] < self._taller * longest)
        penalty = np.minimum(6 * misfit, 7) + 5 * wrong_form + 5 * (hollow & self._solid)
        # Furniture is often seen in part, but never larger than it is.
        penalty += 4 * (sizes[:, 2:] > _FURNITURE) * np.log(longest / self._most).clip(0)
        # What is open and shallow is a tray, unless it may be cardboard.
        painted = np.array([item.color != "brown" for item in objects], bool)[:, None]
        tray = hollow & painted & (sizes[:, 2:] < 0.3 * longest)
        penalty = penalty + 6 * (tray & (self.labels == "box"))
        return penalty + 6 * (outline & (self.labels != "square"))

    def meanings(self, objects: Sequence[SceneObject]) -> np.ndarray:
        """Image embeddings moved among the text embeddings: the mean of their likely labels'."""
        centred = self.label_embeddings - self.label_embeddings.mean(axis=0)
        seen = np.reshape([item.embedding is not None for item in objects], (-1, 1))
        return (seen * softmax(self.logits(objects), axis=1)).astype(np.float32) @ centred

    def likeness(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        """How much each object looks like those words, in logits."""
        return _SCALE * _embeddings(objects) @ self.text(name)

    def match(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        """In logits, how far each object is over the bar for being what `name` refers to.

        The bar is higher for an object that clearly shows something, whatever that is.
        """
        rivals = logsumexp(_SCALE * _embeddings(objects) @ self._table.T, axis=1)
        # A word of two meanings, such as "pitcher", says less to SigLIP than "jug" does.
        others = [self.likeness(other, objects) - 0.3 for other in _synonyms(name)]
        likeness = np.max([self.likeness(name, objects), *others], axis=0)
        margin = likeness - np.maximum(0.6 * rivals + _BAR, rivals - 7)
        if kind := listed_ending(name):
            margin -= 0.25 * self._penalties(objects)[:, self.covered(kind)].min(axis=1)
        return margin

    def meant(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        """As `fits`, where the speaker takes such a thing to be there: the best matches win."""
        name = _unswapped(name)
        known, kind = vocabulary().names, listed_ending(name)
        certain = self.chances(kind, objects) > _CERTAIN if kind else np.zeros(len(objects), bool)
        fitting = self.fits(name, objects) if name in known else np.zeros_like(certain)
        if sure := list(compress(objects, fitting & certain)):
            # A full bowl looks less like a bowl than its empty twin does.
            rivals = list(compress(objects, fitting))
            kept = np.array([any(_twins(item, other) for other in sure) for item in rivals])
            if not kept.all():
                margin = self.match(name, rivals)
                fitting[fitting] = kept | (margin > margin.max() - _LEAD)
            return fitting
        margin = self.match(name, objects)
        found = margin > 0
        if name in known:
            found |= fitting
        elif kind and not found.any() and len(known[kind]) <= _NARROW:
            # SigLIP may not know the brand, but it is plainly that kind of thing.
            found = certain & (margin > -_BENEFIT)
        elif not kind and _misspelt(name.split()[-1], list(known)):
            fitting = self.fits(name, objects)
            if fitting.any() and margin.max() < margin[fitting].max() + _LEAD:
                return fitting
        if not found.any():
            return found
        best = int(np.where(found, margin, -np.inf).argmax())
        twins = np.array([item.label == objects[best].label for item in objects])
        close = margin > margin[best] - _LEAD
        return (found & close) | (twins & certain & (margin > margin[best] - 2 * _LEAD))

    def fits(self, name: str, objects: Sequence[SceneObject]) -> np.ndarray:
        """Which objects could be called `name`, which may be any words."""
        name, known = _unswapped(name), vocabulary().names
        if name in known:
            exact = np.array([item.label in known[name] for item in objects], bool)
            if exact.any():
                return exact
            alike = [
                vocabulary().alike.get(item.label, frozenset()) & known[name] for item in objects
            ]
            needed = [_POSSIBLE if labels else _LIKELY for labels in alike]
            return self.chances(name, objects) >= needed
        likeness = self.likeness(name, objects)
        # "Wooden blocks" narrows a known name to those that look most like it, and "engine block"
        # to none, unless one does look like that.
        parts, best = name.split(), self.logits(objects).max(axis=1)
        bases = [kind] if (kind := listed_ending(name)) else _misspelt(parts[-1], list(known))
        if bases and (based := self.fits(bases[0], objects)).any():
            return based & (likeness > np.maximum(likeness[based].max() - 7, best - 9.5))
        return likeness > best + 1

    def color(self, name: str) -> tuple[str, ...]:
        """The colours that `name` can mean, likeliest first; none if it is not a colour."""
        known = vocabulary().colors
        for word in (name, *reversed(name.split()), *_misspelt(name, list(known))):
            if word in known:
                return known[word]
        swatches = np.array([self.text(f"{color} object") for color in COLORS])
        likeness = swatches @ self.text(f"{name} object")
        stands_out = likeness.max() > np.median(likeness) + 0.06
        return (COLORS[likeness.argmax()],) if stands_out else ()


def _seen(item: SceneObject, embeddings: list[np.ndarray], gain: Gain) -> SceneObject:
    """The object with its colour, and the mean of its views' embeddings if it has any."""
    item = replace(item, color="" if item.colors is None else name_color(item.colors, gain))
    if not embeddings:
        return item
    total = np.sum(embeddings, axis=0)
    return replace(item, embedding=total / np.linalg.norm(total))


def _piles(objects: Sequence[SceneObject], least: int = 8) -> list[list[SceneObject]]:
    """Crowds of crumbs of one colour and height, each too few pixels across to tell apart."""
    groups = defaultdict(list)
    for item in objects:
        crumb = 0.005 < item.size[2] < 0.025 and item.size[1] < 0.035
        if crumb and item.colors is not None and item.views and len(item.views[0].image) < 48:
            groups[name_color(item.colors)].append(item)
    piles = []
    for group in groups.values():
        height = np.median([item.size[2] for item in group])
        piles.append([item for item in group if abs(item.size[2] - height) < 0.003])
    return [pile for pile in piles if len(pile) >= least]


def _twins(a: SceneObject, b: SceneObject) -> bool:
    return a.color == b.color and np.allclose(a.size[:2], b.size[:2], rtol=0.15)


def is_listed(name: str) -> bool:
    """Whether the words end in a name of the vocabulary."""
    return bool(listed_ending(name))


def listed_ending(name: str) -> str:
    """The longest listed name that the words end in, if any: "can" for "tuna fish can"."""
    parts = name.partition(" with ")[0].split()
    endings = (" ".join(parts[start:]) for start in range(len(parts)))
    return next((end for end in endings if end in vocabulary().names), "")


def _synonyms(label: str) -> list[str]:
    """The other names that mean this label and no other."""
    own = [name for name, covered in vocabulary().names.items() if covered == {label}]
    return sorted(set(own) - {label, *map(plural, own)})


def _unswapped(name: str) -> str:
    """Undoes a swap of letters. Other near misses may be words in their own right."""
    near = [] if name in vocabulary().names else _misspelt(name, list(vocabulary().names))
    return next((each for each in near if sorted(each) == sorted(name)), name)


def _misspelt(word: str, known: list[str]) -> list[str]:
    known = [name for name in known if name[0] == word[0]]
    swapped = [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(len(word) - 1)]
    return [name for name in swapped if name in known] or get_close_matches(word, known, 1, 0.85)


def _embeddings(objects: Sequence[SceneObject]) -> np.ndarray:
    blank = np.zeros(siglip.WIDTH, np.float32)
    found = [blank if item.embedding is None else item.embedding for item in objects]
    return np.array(found, np.float32).reshape(-1, siglip.WIDTH)
