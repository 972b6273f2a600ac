"""The names of endpoints' mirrors, and the error for a missing driver."""

import sys
from types import SimpleNamespace

import pytest

from acclimate.datasets.remote import connection
from acclimate.errors import MissingDependencyError


def get_endpoint_name(endpoint_url, partition):
    client = SimpleNamespace(meta=SimpleNamespace(endpoint_url=endpoint_url, partition=partition))
    return connection._get_endpoint_name("s3", SimpleNamespace(s3=client, endpoint_url=None))


def test_public_aws_regions_use_mirror_of_earlier_releases():
    assert get_endpoint_name("https://s3.amazonaws.com", "aws") == "s3"
    assert get_endpoint_name("https://s3.eu-west-1.amazonaws.com", "aws") == "s3"
    assert get_endpoint_name("https://s3.us-gov-west-1.amazonaws.com", "aws-us-gov") != "s3"


def test_connect_without_fsspec_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.config", None)
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(MissingDependencyError) as raised:
        connection.connect("s3", "bucket")
    assert raised.value.extra == "s3"
