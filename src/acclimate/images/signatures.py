"""Identify a file that cannot be opened from its first bytes, so that the error names its format and a remedy."""

import re
import zlib
from contextlib import suppress

HEADER_BYTE_COUNT = 1024
CAMERA_RAW_REASON = "a camera raw file: its sensor data is not developed; convert it to JPEG or TIFF"
TIFF_SIGNATURE = rb"II[*+]\0|MM\0[*+]"

_DICOM_SIGNATURE = rb".{128}DICM|\x08\0[\x05\x08\x16]\0(CS|UI|.\0\0\0)"
_CAMERA_RAW_SIGNATURE = rb"IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|.{4}ftypcrx |II.{4}HEAPCCDR|\0MRM|FOVb"
_VIDEO_SIGNATURE = rb".{4}ftyp(?!M4[AB])|RIFF.{4}AVI |\x1a\x45\xdf\xa3"
_SUPPORTED_FORMATS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{13}\0\0\0",
    "TIFF": TIFF_SIGNATURE,
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "HEIC or AVIF": rb".{4}ftyp(hei|hev|avi|mif1|msf1)",
}
_VOLUME_FORMATS = {
    "a NIfTI file": rb".{344}n[+i]1\0|.{4}n[+i]2\0",
    "an NRRD file": rb"NRRD000",
    "a MetaImage file": rb"ObjectType *= *Image",
    "a FITS file": rb"SIMPLE  =",
    "a Zeiss CZI file": rb"ZISRAWFILE",
    "a Nikon ND2 file": rb"\xda\xce\xbe\x0a",
}
_VECTOR_FORMATS = {
    "an SVG file": rb"(\xef\xbb\xbf)?\s*(<[?!][^<]*)*<svg[\s>]",
    "a PDF file": rb"%PDF-",
    "a PostScript file": rb"%!PS|\xc5\xd0\xd3\xc6",
    "a Windows metafile": rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF",
}
_OTHER_FORMATS = {
    "a Photoshop file": rb"8BPS\0",
    "a GIMP file": rb"gimp xcf",
    "a JPEG XL file": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG XR file": rb"II\xbc",
    "an OpenEXR file": rb"v/1\x01",
    "a Radiance HDR file": rb"#\?(RADIANCE|RGBE)",
    "a PAM file": rb"P7\n",
    "a DDS texture": rb"DDS \x7c\0",
    "an SGI file": rb"\x01\xda[\0\x01][\x01\x02]",
    "an icon file": rb"\0\0\x01\0[\x01-\x20]\0|icns\0",
    "a TGA file": rb".\0[\x02\x03\x0a\x0b]\0{4}.{9}[\x08\x10\x18\x20]",
}


def _create_reasons(signatures_by_name: dict[str, bytes], template: str) -> dict[bytes, str]:
    """Return a mapping from each format's signature regex to an error reason: `template` with the format's name."""
    return {signature: template.format(name) for name, signature in signatures_by_name.items()}


# The first match applies. Canon's raw format, HEIC and AVIF would also match the video signature.
_REASONS_BY_SIGNATURE = {
    _DICOM_SIGNATURE: "a DICOM file: its display depends on a window and level; convert it to PNG with those applied",
    _CAMERA_RAW_SIGNATURE: CAMERA_RAW_REASON,
    **_create_reasons(_SUPPORTED_FORMATS, "a damaged {} file, or an unsupported variant; save it again"),
    _VIDEO_SIGNATURE: "a video: it holds many frames; save them as JPEG",
    **_create_reasons(_VOLUME_FORMATS, "{}: it holds measurements; convert the required slices to PNG"),
    **_create_reasons(_VECTOR_FORMATS, "{}: it must be rasterised; convert it to PNG"),
    **_create_reasons(_OTHER_FORMATS, "{}: this format is not supported; convert it to PNG"),
}


def describe_unsupported_format(header: bytes) -> str | None:
    """Return why a file that starts with `header` cannot be decoded, or None if it is no known kind of image."""
    with suppress(zlib.error):  # The file may be compressed with gzip, as .nii.gz and .svgz are.
        header = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(header, HEADER_BYTE_COUNT)
    for signature, reason in _REASONS_BY_SIGNATURE.items():
        if re.match(signature, header, re.DOTALL):
            return reason
    return None
