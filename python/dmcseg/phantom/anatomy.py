"""A neck as a function of position, so that any grid can sample it."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

COMPONENTS = ("necrotic_core", "calcification", "hemorrhage", "loose_matrix")
NEIGHBORS = ("fat", "vein", "air")
CODES = {name: code for code, name in enumerate(("lumen", "fibrous", *COMPONENTS, "muscle", *NEIGHBORS), 1)}

NORMAL_WALL_MM = 1.2


class Anatomy:
    """An artery along z whose wall thickens on one side, most at z = 0. Lengths are in mm."""

    def __init__(
        self,
        rng: np.random.Generator,
        length: float,
        components: Collection[str],
        neighbors: Collection[str],
        large_core: bool,
    ) -> None:
        self.components, self.neighbors, self.large_core = components, neighbors, large_core
        self.half_length = max(length / 2, 6.0)
        self.radius = rng.uniform(2.2, 2.8)
        self.bulge = rng.uniform(4.6, 5.6) if components else 0.0
        self.heading, self.neck_heading, self.phase = rng.uniform(0, 2 * np.pi, 3)
        self.side = rng.choice([-1, 1])
        self.slope = rng.uniform(-0.5, 0.5, 2) / self.half_length
        self.sizes = dict(zip(COMPONENTS, rng.uniform(0.9, 1.15, len(COMPONENTS)), strict=True))

    def tissue_at(self, z: float, y: NDArray, x: NDArray) -> NDArray[np.uint8]:
        """The code of the tissue at each point (y, x) of the plane z."""
        plane = (x - self.slope[0] * z) + 1j * (y - self.slope[1] * z)
        codes = np.full(plane.shape, CODES["muscle"], np.uint8)
        for name, region in (self._surroundings(plane) | self._artery(plane, z / self.half_length)).items():
            codes[region] = CODES[name]
        return codes

    def _surroundings(self, plane: NDArray) -> dict[str, NDArray]:
        point = plane * np.exp(-1j * self.neck_heading)
        outer = self.radius + NORMAL_WALL_MM + self.bulge / 2
        regions = {
            "fat": _ellipse(point, -0.6 * outer + 2j, outer + 0.5, outer + 3),
            "vein": _ellipse(point, outer + 3.2, 3.0, 5.5),
            "air": _ellipse(point, -1j * (outer + 7), 7.0, 5.5),
        }
        return {name: region for name, region in regions.items() if name in self.neighbors}

    def _artery(self, plane: NDArray, along: float) -> dict[str, NDArray]:
        point = plane * np.exp(-1j * self.heading) + self.bulge / 2
        radius, angle = np.abs(point), self.side * np.angle(point)
        inner = self.radius * (1 + 0.08 * np.cos(2 * angle + self.phase))
        swelling = np.cos(angle / 2) ** 2 * np.exp(-0.35 * along**2)
        thickness = NORMAL_WALL_MM + self.bulge * swelling
        depth = (radius - inner) / thickness  # 0 at the lumen, 1 at the outer wall

        def deposit(name: str, center: tuple[float, ...], reach: tuple[float, ...]) -> NDArray:
            offsets = zip((depth, angle, along), center, reach, strict=True)
            return sum(((at - middle) / span) ** 2 for at, middle, span in offsets) < self.sizes[name] ** 2

        if self.large_core:
            core = (depth * thickness > 0.6) & ((1 - depth) * thickness > 0.4) & (swelling > 0.1)
        else:
            core = deposit("necrotic_core", (0.5, 0, 0), (0.3, 0.75, 1.1))
        deposits = {
            "necrotic_core": core,
            "hemorrhage": deposit("hemorrhage", (0.5, 0.2, 0.1), (0.18, 0.27, 0.7)),
            "calcification": deposit("calcification", (0.58, 1.3, -0.2), (0.22, 0.25, 0.7)),
            "loose_matrix": deposit("loose_matrix", (0.42, -1.35, 0.1), (0.24, 0.33, 0.8)),
        }
        present = {name: region for name, region in deposits.items() if name in self.components}
        return {"fibrous": depth < 1, **present, "lumen": depth < 0}


def _ellipse(point: NDArray, center: complex, half_width: float, half_height: float) -> NDArray:
    offset = point - center
    return (offset.real / half_width) ** 2 + (offset.imag / half_height) ** 2 < 1
