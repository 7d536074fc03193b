"""The offline check of docs/auditing/export-format.md. It imports nothing else of fuseone."""
