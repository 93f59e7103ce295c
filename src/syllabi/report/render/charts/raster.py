"""Heat maps as embedded images, since a shape for each cell would make pages huge and slow."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from syllabi.report.render.charts import style
from syllabi.report.render.charts.style import Spec

# ColorBrewer's sequential schemes, which stay in order for every kind of colour vision.
BLUES = ("#ffffff", "#c6dbef", "#6baed6", "#2171b5", "#08306b")
REDS = ("#fffff5", "#fee391", "#fe9929", "#cc4c02", "#662506")
BORDER = {"stroke": "#999999"}

_UNMEASURED = (208, 212, 217)
_LEAST_PIXELS = 320  # a side, as some PDF viewers blur a small image when they enlarge it


@dataclass(frozen=True)
class Shading:
    """A ramp of colours over [0, 1], the labels of its legend, and where values fall on it."""

    colours: Sequence[str]
    title: str
    ticks: Mapping[float, str]
    shade: Callable[[np.ndarray], np.ndarray]

    def legend(self, length: int) -> Spec:
        """A layer that draws nothing, but brings the legend with it."""
        stops = np.linspace(0, 1, len(self.colours)).tolist()
        look = {"title": self.title, "titleFontWeight": "normal", "titleFontSize": 11}
        look |= {"gradientLength": length, "gradientThickness": 8, "labelFontSize": 11}
        look |= {"gradientOpacity": 1, "titleLimit": length, "direction": "horizontal"}
        colour = {
            "field": "shade",
            "type": "quantitative",
            "scale": {"domain": stops, "range": list(self.colours), "interpolate": "rgb"},
            "legend": look | style.named_ticks(self.ticks),
        }
        return style.layer([], {"type": "square"}, color=colour)


def heat_map(shades: np.ndarray, colours: Sequence[str], x: Spec, y: Spec) -> Spec:
    """A layer that fills the domains of `x` and `y` with `shades`, whose first row is lowest."""
    (left, right), (foot, top) = x["scale"]["domain"], y["scale"]["domain"]
    image = io.BytesIO()
    Image.fromarray(_paint(shades[::-1], colours)).save(image, "png")
    row = {x["field"]: left, "right": right, y["field"]: foot, "top": top}
    return style.layer(
        [row | {"image": f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"}],
        {"type": "image", "aspect": False, "smooth": False},
        url={"field": "image", "type": "nominal"},
        x=x,
        x2={"field": "right"},
        y=y,
        y2={"field": "top"},
    )


def _paint(shades: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    stops = np.linspace(0, 1, len(colours))
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).T
    pixels = np.stack([np.interp(shades, stops, channel) for channel in channels], axis=-1)
    pixels[np.isnan(shades)] = _UNMEASURED
    pixels = pixels.round().astype(np.uint8)
    for side in 0, 1:
        pixels = pixels.repeat(-(-_LEAST_PIXELS // shades.shape[side]), axis=side)
    return pixels
