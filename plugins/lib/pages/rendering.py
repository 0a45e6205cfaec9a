"""What Sealmark's self-contained pages share."""

import base64

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from PIL.Image import Image

from sealmark.core.io.images import saved


def template(package: str, name: str) -> Template:
    """It may include `head.html`, which has the stylesheet. Whatever is put into it is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader(__package__, ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def data_uri(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def image_uri(image: Image) -> str:
    return data_uri(saved(image, "JPEG", quality=85), "image/jpeg")
