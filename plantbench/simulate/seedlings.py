"""A seedling from its hook to its first leaf, as seen from above."""

from dataclasses import dataclass

import numpy as np

from plantbench.simulate.drawing import leaf

Part = tuple[np.ndarray, np.ndarray, float]  # its outline, its colour, and its height in mm

# Cotyledon length as a share of the pot, its width as a share of that, height in mm, colour.
SPECIES = {
    "rapeseed": (0.25, 0.95, 22, (84, 142, 72)),
    "tomato": (0.3, 0.36, 18, (70, 128, 58)),
    "bean": (0.42, 0.7, 36, (104, 156, 66)),
}
# A lot's median hours to emergence, and the share of its seeds that ever emerge.
LOTS = {"early": (56, 0.92), "middle": (68, 0.85), "late": (82, 0.7)}
_STRAW = np.array([128, 104, 66])


@dataclass
class Seedling:
    """Its hours are its own: a simulation may make them pass more slowly, or begin later."""

    species: str
    onsets: np.ndarray  # hours from sowing to stages 1, 2 and 3; infinite for one that it never reaches
    place: np.ndarray
    angle: float
    size: float  # of a pot, in px, times the seedling's vigour
    color: np.ndarray
    lean: tuple[float, float] = (0, 0)  # px by which its shoot comes to hang to one side
    sprawl: float = 0  # how much longer than usual its leaves come to be
    falls: float = np.inf
    dies: float = np.inf

    @classmethod
    def sown(cls, generator: np.random.Generator, species: str, lot: str, corner: np.ndarray, pot_px: int) -> Seedling:
        median, viable = LOTS[lot]
        appears = median * np.exp(generator.logistic(0, 1 / 12)) if generator.random() < viable else np.inf
        return cls(
            species,
            onsets=appears + np.cumsum([0, *(np.array([22, 50]) * generator.lognormal(0, 0.2, 2))]),
            place=corner + pot_px * generator.uniform(0.32, 0.68, 2),
            angle=generator.uniform(0, 2 * np.pi),
            size=pot_px * generator.lognormal(0, 0.12),
            color=np.array(SPECIES[species][3]) * generator.uniform(0.85, 1.15),
        )

    def make_hard(self, generator: np.random.Generator) -> None:
        """It leans and sprawls over its neighbours. It may be up before filming begins, fall over, or die."""
        self.lean = tuple(self.size * generator.normal(0, 0.2, 2))
        self.sprawl = generator.uniform(0.1, 0.9)
        early, fate, delay = generator.random(), generator.random(), generator.uniform(8, 70)
        if not np.isfinite(self.onsets[0]):
            return
        if early < 0.06:
            self.onsets = self.onsets - self.onsets[0] * generator.uniform(0.7, 0.95)
        if fate < 0.1:
            self.falls = self.onsets[1] + delay
        elif fate < 0.2:
            self.dies = self.onsets[0] + delay
            self.onsets = np.where(self.onsets < self.dies, self.onsets, np.inf)

    def parts(self, hours: float) -> list[Part]:
        if hours < self.onsets[0]:
            return []
        parts = self._living(min(hours, self.dies))
        if hours > self.falls:  # The shoot lies on the soil, seen from its side.
            down = min(1, (hours - self.falls) / 4)
            away = 0.3 * down * self.size * np.array([np.sin(self.angle), -np.cos(self.angle)])
            stem = leaf(self.place, np.arctan2(away[1], away[0]), float(np.linalg.norm(away)), 0.15)
            squash = np.array([1, 1 - 0.5 * down])
            parts = [
                ((outline - self.place) * squash + self.place + away, tint, height * (1 - 0.8 * down))
                for outline, tint, height in parts
            ]
            parts.append((stem, self.color * 1.3, 2))
        if hours > self.dies:  # It shrivels, and takes on the colour of the soil.
            gone = 1 - np.exp(-(hours - self.dies) / 14)
            parts = [
                (
                    (outline - self.place) * (1 - 0.75 * gone) + self.place,
                    tint + gone * (_STRAW - tint),
                    height * (1 - gone),
                )
                for outline, tint, height in parts
            ]
        return parts

    def _living(self, hours: float) -> list[Part]:
        appears, opens, leafs = self.onsets
        length, width, height, _ = SPECIES[self.species]
        length *= self.size
        angle = self.angle + 0.12 * np.sin(hours / 3 + self.angle)
        if hours < opens:
            grown = min(1, (hours - appears) / (opens - appears if np.isfinite(opens) else 22))
            hook = leaf(self.place, angle, length * (0.3 + 0.35 * grown), 0.6, bend=0.3)
            return [(hook, self.color * [1.5 - 0.4 * grown, 1.15, 1.2], height * (0.2 + 0.35 * grown))]
        grown, aged = 1 - np.exp(-(hours - opens) / 30), 1 - np.exp(-(hours - opens) / 70)
        height *= 0.6 + 0.6 * grown
        top, length = self.place + aged * np.array(self.lean), length * (1 + self.sprawl * aged)
        parts = [
            (leaf(top, angle + turn, length * (0.55 + 0.75 * grown), width, 0.6), self.color, height)
            for turn in (0, np.pi)
        ]
        if hours >= leafs:
            grown = 1 - np.exp(-(hours - leafs) / 40)
            first = leaf(top, angle + np.pi / 2, length * (0.45 + 1.2 * grown), 0.6, lobes=2)
            parts.append((first, self.color * [0.8, 1.05, 0.8], height + 6 + 10 * grown))
        return parts
