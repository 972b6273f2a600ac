"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from acclimate.api import BatchFormat, Pooling

DATA_FORMS = "a directory or zip of images, a table of paths, a list file, or an .npz of embeddings"
RESIZE_HELP = "Resize the whole image to a square, or crop its centre as timm does for this backbone."

ProjectDirectory = Annotated[Path, Argument(metavar="PROJECT", help="The project's directory.")]
ModelDirectory = Annotated[Path, Argument(metavar="PROJECT_OR_EXPORT", help="The directory of a project or an export.")]
OutputFile = Annotated[Path, Option("--out", metavar="FILE", help="The file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]

BackboneName = Annotated[str | None, Option("--backbone", metavar="NAME", help="A timm model. [default: DINOv2-S]")]
InputSize = Annotated[
    int | None,
    Option("--size", metavar="PIXELS", help="The side of the backbone's input. [default: 224, or the model's own]"),
]
PoolingName = Annotated[
    Pooling | None,
    Option(
        "--pooling",
        help="Build a transformer's embedding from several layers, or from the last alone at a fifth of the dimension. "
        "[default: layers]",
    ),
]
RayAddress = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Embed the images on this Ray cluster.")]

StrategyName = Annotated[
    str, Option("--strategy", metavar="NAME", help="The query strategy: default, sdm-ag, random, badge, ...")
]
LearnerName = Annotated[
    str | None, Option("--learner", metavar="NAME", help="The training method: default, finetune, linear, ...")
]
TuningMinutes = Annotated[
    float | None, Option("--minutes", metavar="N", help="The time budget of --learner finetune. [default: 3]")
]
BatchFormatName = Annotated[BatchFormat, Option("--format", help="The labelling tool to write the file for.")]
ErrorRate = Annotated[
    float,
    Option(metavar="FRACTION", help="The acceptable fraction of wrong predictions. It sets the confidence threshold."),
]

BitDepth = Annotated[
    int | None,
    Option(metavar="BITS", help="The number of bits that 16-bit files use, such as 12. [default: from the images]"),
]
WindowLimits = Annotated[
    tuple[int, int] | None,
    Option(
        metavar="LOW HIGH", help="The values of 16-bit files that map to black and white. [default: from the images]"
    ),
]
PathColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that has the images. [default: detected]")
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that has the classes. [default: detected]")
]
GroupColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="The column of a table that groups related images, such as those of one patient."),
]
ClassDepth = Annotated[
    int | None,
    Option(
        metavar="N", min=1, help="The depth of the class directories, where 1 is the top level. [default: detected]"
    ),
]
