"""Audits, accuracy estimates and the recommended next step."""
