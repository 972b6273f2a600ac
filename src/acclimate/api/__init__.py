"""The public Python interface. Users import it from `acclimate`, and the shells also from here.

Importing this module loads nothing heavy. It holds the types that list an argument's choices.
"""

from typing import Literal

from acclimate.encoders.spec import Pooling
from acclimate.images.types import Resize

__all__ = ["BatchFormat", "Pooling", "Resize"]

BatchFormat = Literal["csv", "label-studio", "cvat"]
