"""The decision path, on raw psycopg: the ledger, its batches, and the SQL of one decision."""
