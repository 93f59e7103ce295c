"""The measurements of docs/evidence/language-models.md, and their stored runs."""
