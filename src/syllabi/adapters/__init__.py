"""Curricula inside other frameworks. Importing one adapter imports its host and no other."""
