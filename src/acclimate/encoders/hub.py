"""Download pretrained weights from the Hugging Face hub. Only safetensors files are used, and each is fetched once."""

import logging
from http import HTTPStatus
from typing import Any

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from acclimate.errors.encoders import DownloadError, DownloadFailure

WEIGHTS_FILE = "model.safetensors"
CONNECT_TIMEOUT_SECONDS = 4
# A server that has accepted the connection is reachable, so the read timeout is much longer.
MIN_READ_TIMEOUT_SECONDS = 30
MAX_READ_TIMEOUT_SECONDS = 24 * 3600

_MESSAGES: dict[DownloadFailure, str] = {
    "offline": "HF_HUB_OFFLINE disables network access. Unset it for the first run.",
    "gated": "it is gated. Accept its terms at {hub}/{model_id}, then log in with `hf auth login` or set HF_TOKEN.",
    "unknown_model": "{hub} has no such model, or it is private. Choose another, or log in with `hf auth login`.",
    "no_weights": "{hub} has no {file_name} for it. Choose another backbone.",
    "unauthorised": "{hub} requires a valid token (HTTP 401). Log in with `hf auth login`, or correct HF_TOKEN.",
    "forbidden": "{hub} denies access (HTTP 403). Check the permissions of the token, and of any proxy or mirror.",
    "busy": "{hub} returned HTTP {status}. Try again later.",
    "http_error": "{hub} returned HTTP {status}. Check HF_ENDPOINT and any proxy.",
    "not_a_hub": "the server at {hub} is not a model hub. Check HF_ENDPOINT, and any proxy or sign-in page.",
    "cache_unwritable": "{cache} cannot be written ({error.strerror}). Set HF_HOME to another directory.",
    "unreachable": "{hub} cannot be reached ({error_type}). Check the network connection; only the first run needs it.",
}
_FAILURES_BY_STATUS: dict[int, DownloadFailure] = {
    HTTPStatus.NOT_FOUND: "no_weights",
    HTTPStatus.UNAUTHORIZED: "unauthorised",
    HTTPStatus.FORBIDDEN: "forbidden",
}


def limit_hub_timeout() -> None:
    """Cap HF_HUB_ETAG_TIMEOUT. A value of years, set to mean no limit, overflows when the hub's client connects."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_READ_TIMEOUT_SECONDS)


def is_downloaded(model_id: str) -> bool:
    """Return whether the weights of the hub repository `model_id` are in the local Hugging Face cache."""
    return isinstance(try_to_load_from_cache(model_id, WEIGHTS_FILE), str)


def download_weights(model_id: str) -> str:
    """Return the local path of the weights of the hub repository `model_id`, and download them if they are not cached.

    Raises:
        DownloadError: If the download fails.
    """
    cached_path = try_to_load_from_cache(model_id, WEIGHTS_FILE)
    if isinstance(cached_path, str):
        return cached_path
    limit_hub_timeout()
    hub_logger = logging.getLogger("huggingface_hub")
    previous_level = hub_logger.level
    hub_logger.setLevel(logging.ERROR)  # It logs every retry, and the error below has the cause.
    try:
        _check_availability(model_id)
        return hf_hub_download(model_id, WEIGHTS_FILE)
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        raise _create_download_error(model_id, error) from error
    finally:
        hub_logger.setLevel(previous_level)


def _check_availability(model_id: str) -> None:
    """Request the metadata of the weights of `model_id`, and raise the client's error if that fails.

    This reports a failure at once, whereas the download would retry for half a minute. HTTP 429 and 5xx are ignored,
    because those retries may succeed.
    """
    timeouts: Any = (CONNECT_TIMEOUT_SECONDS, max(MIN_READ_TIMEOUT_SECONDS, constants.HF_HUB_ETAG_TIMEOUT))
    try:
        get_hf_file_metadata(hf_hub_url(model_id, WEIGHTS_FILE), timeout=timeouts)
    except Exception as error:
        if not _is_busy_status(_get_http_status(error)):
            raise


def _create_download_error(model_id: str, error: BaseException) -> DownloadError:
    """Return a `DownloadError` that explains why `error` stopped the download of `model_id`, and what to do."""
    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error  # The hub's client wraps the actual network failure in this type.
    failure = _classify_failure(error)
    cause = _MESSAGES[failure].format(
        hub=constants.ENDPOINT,
        cache=constants.HF_HUB_CACHE,
        model_id=model_id,
        file_name=WEIGHTS_FILE,
        status=_get_http_status(error),
        error=error,
        error_type=type(error).__name__,
    )
    return DownloadError(f"Could not download the backbone {model_id}: {cause}", model_id=model_id, failure=failure)


def _classify_failure(error: BaseException) -> DownloadFailure:
    """Return the kind of download failure that `error` indicates, such as "gated". The default is "unreachable"."""
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "offline"
    if isinstance(error, errors.GatedRepoError):
        return "gated"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "unknown_model"
    if status := _get_http_status(error):
        return "busy" if _is_busy_status(status) else _FAILURES_BY_STATUS.get(status, "http_error")
    if isinstance(error, errors.FileMetadataError):
        return "not_a_hub"
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError | TimeoutError):
        return "cache_unwritable"
    return "unreachable"


def _get_http_status(error: BaseException) -> int | None:
    """Return the HTTP status code of the response attached to `error`, or None if it has no response."""
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_busy_status(status: int | None) -> bool:
    """Return whether the HTTP `status` is 429 or a server error, after which a retry may succeed."""
    return status is not None and (status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR)
