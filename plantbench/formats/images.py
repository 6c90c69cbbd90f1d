"""Decoding images. Colour comes out as upright 8-bit RGB, depth as 16-bit millimetres."""

import io
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from plantbench.formats.reading import Root, Unreadable, read_bytes

MAX_PIXELS = 250_000_000
BLACK = 12  # the brightest value that is still a black border; JPEG leaves a few counts of noise
COLOR_BITS = (8, 10, 12, 14, 16)
_JPEG, _PNG = b"\xff\xd8", b"\x89PNG"
_DAMAGED = "the image is damaged. Replace or remove it."
Image.MAX_IMAGE_PIXELS = None  # `header` applies our own limit
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF's code; 5 to 8 swap the sides
    mode: str
    is_deep: bool  # whether it stores more than 8 bits for each channel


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
            if image.format == "TIFF":
                is_deep = max(np.atleast_1d(image.getexif().get(ExifTags.Base.BitsPerSample, 8))) > 8
            else:
                is_deep = image.format == "PNG" and data[24] == 16
    except (OSError, ValueError, SyntaxError) as error:
        raise Unreadable(name, "this is not an image that can be read. Replace or remove it.") from error
    if _is_cut_off(data):
        raise Unreadable(name, "the image is cut off. Copy it again or remove it.")
    if width * height > MAX_PIXELS:
        raise Unreadable(name, f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels. Split it.")
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    return Header(width, height, orientation, mode, bool(is_deep))


def _is_cut_off(data: bytes) -> bool:
    if data.startswith(_PNG):
        return data.rfind(b"IEND") < 0
    if not data.startswith(_JPEG):
        return False
    # Skip to the picture itself: a thumbnail before it has an end mark too. Phones append a video after that mark.
    position = 2
    while data[position : position + 1] == b"\xff" and data[position + 1 : position + 2] not in (b"\xda", b"\xff"):
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return data.find(b"\xff\xd9", position) < 0


def check_pixels(data: bytes, name: str, facts: Header) -> None:
    """Refuse an image whose header is sound, but whose pixels cannot be decoded. A JPEG's always can."""
    if data.startswith(_PNG):  # Its checksums show damage in a fraction of the time that decoding takes.
        try:
            Image.open(io.BytesIO(data)).verify()
        except (OSError, ValueError, SyntaxError) as error:
            raise Unreadable(name, _DAMAGED) from error
    elif facts.mode == "F":
        raise Unreadable(name, "its pixels are floating-point. Save colour with 8 or 16 bits, and depth with 16.")
    elif not data.startswith(_JPEG):
        _decode(data, name, cv2.IMREAD_UNCHANGED)


def bits_used(data: bytes, name: str) -> int:
    """The depth of the camera behind an image that is stored with 16 bits, as far as its brightest value shows."""
    return _bits_for(_decode_deep(data, name))


def _bits_for(pixels: np.ndarray) -> int:
    brightest = int(pixels.max())
    return next(bits for bits in COLOR_BITS if brightest < 2**bits)


def _decode_deep(data: bytes, name: str) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None or pixels.dtype != np.uint16:
        raise Unreadable(name, "its pixels are damaged, signed or 32-bit. Save it with 8 or 16 bits a channel.")
    return pixels


def _decode(data: bytes, name: str, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise Unreadable(name, _DAMAGED)
    return pixels


def read_color(root: Root, name: str, scale: float = 1.0, bits: int | None = None) -> np.ndarray:
    """(H, W, 3) at `scale` times the original size.

    `bits` is the camera's depth, for an image that is stored with 16. Without it, this image's own values decide.
    """
    data = read_bytes(root, name)
    facts = header(data, name)
    if facts.is_deep and bits != 16:
        deep = _decode_deep(data, name)
        pixels = (deep >> ((bits or _bits_for(deep)) - 8)).clip(max=255).astype(np.uint8)
    else:
        # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
        reduction = next((n for n in _REDUCED if n * scale <= 1 and data.startswith(_JPEG)), None)
        pixels = _decode(data, name, _REDUCED[reduction] if reduction else cv2.IMREAD_COLOR)
    pixels = resized(pixels, max(1, round(facts.width * scale)), max(1, round(facts.height * scale)))
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def read_depth(root: Root, name: str, unit_mm: float | None = None) -> np.ndarray:
    """(H, W) in millimetres. `unit_mm` is the distance that one count in the file stands for, if not a millimetre."""
    data = read_bytes(root, name)
    if problem := depth_problem(header(data, name).mode):
        raise Unreadable(name, problem)
    counts = _decode(data, name, cv2.IMREAD_ANYDEPTH)
    return (counts * np.float32(unit_mm)).round().clip(max=2**16 - 1).astype(np.uint16) if unit_mm else counts


def color_of_row(root: Root, row: Any, scale: float = 1.0) -> np.ndarray:
    """`read_color` for a row of a table of images or samples."""
    return read_color(root, row.image, scale, getattr(row, "color_bits", None))


def depth_of_row(root: Root, row: Any) -> np.ndarray:
    return read_depth(root, row.depth, getattr(row, "depth_unit_mm", None))


def taken_at(root: Root, name: str) -> datetime | None:
    """When the shutter opened, by EXIF. Its plain `DateTime` is passed over, since every editor changes that."""
    with (
        suppress(Unreadable, OSError, ValueError, SyntaxError, KeyError),
        Image.open(io.BytesIO(read_bytes(root, name))) as image,
    ):
        written = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.strptime(str(written).strip("\0 "), "%Y:%m:%d %H:%M:%S")
    return None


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
