"""Leases on the items of a batch."""

from acclimate.storage.audits import add_audit_items
from acclimate.storage.batches import LEASE_SECONDS, acquire_leases, add_batch, list_unleased_items


def test_tabs_lease_different_items_until_leases_expire(db):
    add_batch(db, "random", [3, 1, 2], requested_size=3)
    assert acquire_leases(db, "first", 2, now=0) == [3, 1]
    assert acquire_leases(db, "second", 2, now=1) == [2]
    assert list_unleased_items(db, now=LEASE_SECONDS - 1) == []
    assert list_unleased_items(db, now=LEASE_SECONDS) == [3, 1]


def test_one_tab_never_leases_audit_and_batch_items_together(db):
    add_batch(db, "random", [3, 1], requested_size=2)
    add_audit_items(db, [4])
    assert acquire_leases(db, "tab", 3, now=0) == [4]
    assert acquire_leases(db, "tab", 3, [1], now=0) == [1, 3]
