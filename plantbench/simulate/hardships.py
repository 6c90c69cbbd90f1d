"""What makes real trays hard: the soil and the light change, hands get in the way, and trays are bumped."""

import cv2
import numpy as np
import pandas as pd

from plantbench.simulate.drawing import blotches, leaf, paint
from plantbench.tables.dataset import BOX

_ALGAE = np.array([74, 112, 52], np.float32)
_WIDEST_BUMP = 0.2  # of a pot, from where the tray first stood


class Hardships:
    """All that befalls one tray, apart from what its seedlings do.

    Args:
        generator: The source of chance.
        pots: The tray's pots.
        size: The width and height of a frame.
        hours: When its frames are taken.
        pot_px: The side of a pot.
    """

    def __init__(
        self, generator: np.random.Generator, pots: pd.DataFrame, size: tuple[int, int], hours: np.ndarray, pot_px: int
    ) -> None:
        self.size, self.pot_px, span = size, pot_px, (hours.min(), hours.max())
        self.waterings = np.sort([-generator.uniform(0, 20), *generator.uniform(*span, 3)])
        self.wet_patches = (1 + 0.25 * blotches(generator, *size, pot_px / 2)).clip(0.3, 1.6)
        # In some pots algae spread from a few spots, which at first look much like a seedling's hook.
        self.algae_from = np.full(size[::-1], np.inf, np.float32)
        spots = blotches(generator, *size, pot_px / 7)
        for xmin, ymin, xmax, ymax in pots[BOX].to_numpy()[generator.random(len(pots)) < 0.3].tolist():
            own = spots[ymin:ymax, xmin:xmax]
            self.algae_from[ymin:ymax, xmin:xmax] = generator.uniform(*span) + 45 * (own.max() - own)
        self.light_changes = np.sort(generator.uniform(*span, 3))
        self.casts = generator.uniform(0.8, 1.2, (4, 3)).astype(np.float32)
        self.shade = np.stack([1 + 0.12 * blotches(generator, *size, 3 * pot_px) for _ in range(4)])[..., None]
        self.bumps = np.sort(generator.uniform(*span, 2))
        self.poses = [
            np.zeros(3),
            *(generator.uniform(-1, 1, (2, 3)) * [_WIDEST_BUMP * pot_px, _WIDEST_BUMP * pot_px, 0.7]),
        ]

    def soil(self, ground: np.ndarray, hours: float) -> np.ndarray:
        """Dark after watering and pale when dry, with any algae."""
        wetness = np.exp(-(hours - self.waterings[self.waterings <= hours].max()) / 22 / self.wet_patches)
        soil = ground * (1.25 - 0.65 * wetness)[..., None]
        cover = 0.8 * ((hours - self.algae_from) / 20).clip(0, 1)[..., None]
        return (
            (soil * (1 - cover) + cover * _ALGAE * soil.mean(axis=2, keepdims=True) / 75).clip(0, 255).astype(np.uint8)
        )

    def as_it_stands(self, plane: np.ndarray, hours: float) -> np.ndarray:
        """A picture of the tray, moved by the bumps so far."""
        x, y, degrees = self.poses[np.searchsorted(self.bumps, hours)]
        move = cv2.getRotationMatrix2D((self.size[0] / 2, self.size[1] / 2), degrees, 1) + np.array(
            [[0, 0, x], [0, 0, y]]
        )
        return cv2.warpAffine(plane, move, self.size, borderMode=cv2.BORDER_REFLECT)

    def light(self, hours: float) -> np.ndarray:
        """(H, W, 3) factors: the lamps change now and then, and daylight warms and cools."""
        period = np.searchsorted(self.light_changes, hours)
        warmth = 0.08 * np.sin(2 * np.pi * hours / 24)
        return self.shade[period] * self.casts[period] * np.array([1 + warmth, 1, 1 - warmth], np.float32)

    def maybe_add_hand(self, generator: np.random.Generator, color: np.ndarray, raised: np.ndarray) -> None:
        """In one frame of thirty, bare or in a green or blue glove."""
        if generator.random() > 1 / 30:
            return
        tint = np.array([(214, 160, 130), (120, 80, 60), (70, 150, 90), (70, 110, 200)][generator.integers(4)])
        wrist, angle = generator.uniform(0, 1, 2) * self.size, generator.uniform(0, 2 * np.pi)
        parts = [leaf(wrist, angle + turn, 2.6 * self.pot_px, 0.14, 0.7) for turn in np.linspace(-0.45, 0.45, 5)]
        parts.append(
            leaf(
                wrist + 1.3 * self.pot_px * np.array([np.cos(angle), np.sin(angle)]),
                angle + np.pi,
                6 * self.pot_px,
                0.25,
                0.3,
            )
        )
        for outline in parts:
            paint(color, outline, tint)
            paint(raised, outline, 150)
