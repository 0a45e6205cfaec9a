"""Shows where an image lacks its mark."""

from PIL import Image, ImageChops, ImageFilter

from sealmark.core.verdict import Evidence

_HEAT_COLOUR = (255, 40, 40)


def heat_map(evidence: Evidence, preview: Image.Image, outlined: bool) -> Image.Image | None:
    """The image in grey, red where the mark is missing, with the foreign region outlined."""
    if (heat := evidence.heat(preview.size)) is None:
        return None
    grey = preview.convert("L").point(lambda level: 70 + level * 0.65).convert("RGB")
    alpha = heat.filter(ImageFilter.GaussianBlur(6)).point(lambda level: level * 0.8)
    grey.paste(_HEAT_COLOUR, mask=alpha)
    if outlined and (mask := evidence.mask(preview.size)):
        for colour, width in (("white", 9), ("black", 5)):
            grown, shrunk = (
                mask.filter(f(width)) for f in (ImageFilter.MaxFilter, ImageFilter.MinFilter)
            )
            grey.paste(colour, mask=ImageChops.subtract(grown, shrunk))
    return grey
