"""Decoding images. Colour comes out as upright 8-bit RGB, depth as 16-bit millimetres."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from plantbench.formats.tree import Root, Unreadable, read_bytes

MAX_PIXELS = 250_000_000
BLACK = 12  # the brightest value that is still a black border; JPEG leaves a few counts of noise
Image.MAX_IMAGE_PIXELS = None  # `header` applies our own limit
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF's code; 5 to 8 swap the sides
    mode: str


def header(data: bytes, name: str) -> Header:
    if data.startswith(b"version https://git-lfs"):
        raise Unreadable(name, "this is a Git LFS pointer, not an image. Run `git lfs pull`.")
    if name.lower().endswith(".heic"):
        raise Unreadable(name, "HEIC images cannot be read. Convert it to JPEG.")
    try:
        with Image.open(io.BytesIO(data)) as image:
            (width, height), mode = image.size, image.mode
            # Pillow would decode a whole PNG to look for EXIF, and gives a TIFF's size upright already.
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
            cut_off = (image.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")) or (
                image.format == "PNG" and data.rfind(b"IEND") < 0
            )
    except (OSError, ValueError, SyntaxError) as error:
        raise Unreadable(name, "this is not an image that can be read. Replace or remove it.") from error
    if cut_off:
        raise Unreadable(name, "the image is cut off. Copy it again or remove it.")
    if width * height > MAX_PIXELS:
        raise Unreadable(name, f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels. Split it.")
    return Header(*((height, width) if orientation in (5, 6, 7, 8) else (width, height)), orientation, mode)


def _decode(data: bytes, name: str, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise Unreadable(name, "the image is damaged. Replace or remove it.")
    return pixels


def read_color(root: Root, name: str, scale: float = 1.0) -> np.ndarray:
    """(H, W, 3) at `scale` times the original size."""
    data = read_bytes(root, name)
    width, height, *_ = header(data, name)
    # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
    reduction = next((n for n in _REDUCED if n * scale <= 1 and data.startswith(b"\xff\xd8")), None)
    pixels = _decode(data, name, _REDUCED[reduction] if reduction else cv2.IMREAD_COLOR)
    pixels = resized(pixels, max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def read_depth(root: Root, name: str) -> np.ndarray:
    data = read_bytes(root, name)
    if problem := depth_problem(header(data, name).mode):
        raise Unreadable(name, problem)
    return _decode(data, name, cv2.IMREAD_ANYDEPTH)


def depth_problem(mode: str) -> str | None:
    if mode.startswith("I"):
        return None
    kind = {"L": "8-bit", "F": "floating-point"}.get(mode, "colourised")
    return f"this depth image is {kind}. Export depth as 16-bit grey PNG in millimetres, or set data.depth=false."


def is_dark(pixels: np.ndarray) -> bool:
    """Whether a colour frame shows nothing, as at night."""
    return bool(pixels.mean() < 16)


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def window(pixels: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """A copy of a part of an image, black where it reaches past the edge."""
    out = np.zeros((height, width, *pixels.shape[2:]), pixels.dtype)
    inside = pixels[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    y, x = max(-top, 0), max(-left, 0)
    out[y : y + inside.shape[0], x : x + inside.shape[1]] = inside
    return out


def cut_out(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The square around a box, with the box's longer side."""
    xmin, ymin, xmax, ymax = box
    side = max(1, round(max(xmax - xmin, ymax - ymin)))
    return window(pixels, round((xmin + xmax - side) / 2), round((ymin + ymax - side) / 2), side, side)


def encode(pixels: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """RGB or depth as the contents of a `.jpg` or `.png` file."""
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, stored, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else [])[1].tobytes()
