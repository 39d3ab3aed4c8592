"""Tests of a verdict against a mismodelled background."""
