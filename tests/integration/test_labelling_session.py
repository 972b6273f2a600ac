"""The workflow behind the labelling page, with several annotators and without a browser."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support.clock import FakeClock, wait_for_round_job, wait_until
from support.exports import QUICK_TUNING
from support.helpers import get_active_labels

from acclimate import Project, TuningSettings, learners
from acclimate.errors.finetune import BackboneLockedError
from acclimate.errors.labelling import AuditItemError, DigestMismatchError, NoImagesError, SubmissionWithdrawnError
from acclimate.labelling import search
from acclimate.labelling.session import AnnotationSession
from acclimate.labelling.submissions import SubmittedAnnotation, resolve_submission, save_submission
from acclimate.project.evaluation.advice import LABELS_FOR_TUNING
from acclimate.storage.batches import LEASE_SECONDS

BATCH_SIZE = 24


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def session(image_project, clock):
    image_project.select(BATCH_SIZE)
    with closing(AnnotationSession(image_project, clock=clock)) as session:
        yield session


@pytest.fixture
def normal_worker_priority(monkeypatch):
    """At the lowest priority, other tests would starve a worker."""
    monkeypatch.setattr(os, "setpriority", lambda *_: None, raising=False)


def lease_ids(session, tab_id, count, preferred_ids=()):
    return [item.id for item in session.lease_items(tab_id, count, preferred_ids).items]


def make_annotation(session, item_id, label, last_annotation_id=0):
    _, digest = session.get_image_file("target", item_id)
    return SubmittedAnnotation(item_id, digest, label, last_annotation_id)


def submit_label(session, token, item_id, label, author="", last_annotation_id=0):
    annotation = make_annotation(session, item_id, label, last_annotation_id)
    return save_submission(session.project, token, author, [annotation])


def read_review_items(session, category, class_name=""):
    indices = search.find_review_items(session.project, session.rounds.model_lock, category, class_name)
    return search.read_search_results(session.project, indices)


def lease_after_round_job(session):
    """Request an item, which may start the next round, and return the assignment once that work has ended."""
    session.lease_items("tab", 1)
    wait_for_round_job(session)
    return session.lease_items("tab", 1)


def test_session_rejects_a_project_without_images(project):
    with pytest.raises(NoImagesError) as raised:
        AnnotationSession(project)
    assert raised.value.remedy.operation == "select"


def test_concurrent_servers_lease_distinct_items_and_lose_no_annotation(session, clock):
    def label_five_items(tab_id):
        own_session = AnnotationSession(Project.open(session.project.folder), clock=clock)
        item_ids = []
        for _ in range(5):
            (item_id,) = lease_ids(own_session, tab_id, 1)
            submit_label(own_session, token=item_id, item_id=item_id, label="one", author=tab_id)
            item_ids.append(item_id)
        return item_ids

    with ThreadPoolExecutor(4) as executor:
        labelled_ids = [item_id for item_ids in executor.map(label_five_items, "abcd") for item_id in item_ids]
    assert len(set(labelled_ids)) == 20
    assert get_active_labels(session.project) == [(item_id, "one") for item_id in sorted(labelled_ids)]


def test_lease_lasts_until_it_is_released_or_expires(session, clock):
    item_ids = lease_ids(session, "a", BATCH_SIZE)
    assert session.lease_items("b", 1).phase == "waiting"
    assert lease_ids(session, "a", 1, ["unknown.png", item_ids[5]]) == [item_ids[5]]
    assert lease_ids(session, "b", BATCH_SIZE) == item_ids[:5] + item_ids[6:]
    clock.advance(LEASE_SECONDS - 1)
    assert lease_ids(session, "a", 2) == [item_ids[5]]
    clock.advance(1)
    assert lease_ids(session, "a", 2) == [item_ids[5], item_ids[0]]


def test_annotation_conflicts_with_one_that_its_author_did_not_see(session):
    assert submit_label(session, "a", "0001.png", "one", author="first") == []
    assert submit_label(session, "b", "0001.png", "seven", author="second") == ["0001.png"]
    submit_label(session, "c", "0002.png", "two", author="first")
    conflict_item, _ = read_review_items(session, "training")
    assert conflict_item.annotations == [("one", "first"), ("seven", "second")]

    submit_label(session, "d", "0001.png", "seven", "third", conflict_item.last_annotation_id)
    counts = session.project.counts()
    assert counts.conflicts == 0
    assert counts.labelled == 2
    session.undo_submission("tab", "d")
    assert [item.annotations for item in read_review_items(session, "conflict", "one")] == [conflict_item.annotations]


def test_undoing_a_superseded_correction_keeps_the_latest_label(session):
    session.project.add_labels({"0001.png": "one"})
    submit_label(session, "middle", "0001.png", "two", last_annotation_id=1)
    submit_label(session, "latest", "0001.png", "three", last_annotation_id=2)
    session.undo_submission("tab", "middle")
    assert get_active_labels(session.project) == [("0001.png", "three")]
    for _ in range(2):  # The page repeats an undo whose response was lost.
        session.undo_submission("tab", "latest")
        assert get_active_labels(session.project) == [("0001.png", "one")]


def test_submission_is_saved_once_and_never_after_it_was_reported_as_unsaved(session):
    for _ in range(2):
        submit_label(session, "repeated", "0001.png", "one")
    assert resolve_submission(session.project, "repeated")
    assert not resolve_submission(session.project, "late")
    with pytest.raises(SubmissionWithdrawnError):
        submit_label(session, "late", "0002.png", "two")
    assert get_active_labels(session.project) == [("0001.png", "one")]


def test_submission_is_rejected_whole_if_one_digest_differs(session):
    annotations = [make_annotation(session, "0002.png", "two"), SubmittedAnnotation("0001.png", "0" * 64, "one")]
    with pytest.raises(DigestMismatchError) as raised:
        save_submission(session.project, "token", "", annotations)
    assert raised.value.item_id == "0001.png"
    assert session.project.labels() == []


def test_similar_items_are_ordered_by_centred_cosine_and_exclude_the_audit(image_project, digits):
    audit_ids = [item.id for item in image_project.audit(10)]
    pool_ids = sorted(digits[2])
    query_index, *other_indices = [index for index, item_id in enumerate(pool_ids) if item_id not in audit_ids]
    pool = image_project.snapshot().task.pool
    centred_pool = pool - pool.mean(0)
    similarities = centred_pool @ centred_pool[query_index] / np.linalg.norm(centred_pool, axis=1)
    expected_indices = [query_index, *sorted(other_indices, key=lambda index: -similarities[index])]
    assert search.find_similar_items(image_project, pool_ids[query_index]) == expected_indices
    with pytest.raises(AuditItemError):
        search.find_similar_items(image_project, audit_ids[0])


def test_failed_round_is_reported_and_can_be_retried(session, digits, monkeypatch):
    def fail_training(*_, **__):
        raise RuntimeError("training failed")

    session.project.add_labels(dict.fromkeys(lease_ids(session, "tab", BATCH_SIZE), "one"))
    with monkeypatch.context() as patch:
        patch.setattr(learners, "train_model", fail_training)
        assignment = lease_after_round_job(session)
    assert assignment.phase == "failed"
    assert assignment.error == "training failed"

    session.rounds.start_next_batch()
    assignment = lease_after_round_job(session)
    assert assignment.phase == "labelling"
    assert assignment.round == 2
    assert assignment.batch_size == BATCH_SIZE
    session.project.skip(digits[2])
    assert lease_after_round_job(session).phase == "finished"


@pytest.mark.usefixtures("normal_worker_priority")
def test_automatic_tuning_starts_with_enough_labels_and_stops_with_the_session(image_project, digits, clock):
    endless_tuning = TuningSettings(steps=10**9)
    with closing(AnnotationSession(image_project, auto_tune=True, tuning=endless_tuning, clock=clock)) as session:
        session.poll_counts()
        assert session.tuner.state == "idle"
        image_project.add_labels(dict(list(digits[2].items())[:LABELS_FOR_TUNING]))
        manual_session = AnnotationSession(image_project, auto_tune=False, clock=FakeClock())
        manual_session.poll_counts()
        assert manual_session.tuner.state == "idle"
        session.poll_counts()
        assert session.tuner.state == "running"
        clock.advance(90)
        assert session.tuner.get_status().progress == 0.5

        wait_until((image_project.folder / ".tuning.lock").exists)
        with pytest.raises(BackboneLockedError):
            image_project.train("finetune", tuning=QUICK_TUNING)
    assert not image_project.counts().tuned
