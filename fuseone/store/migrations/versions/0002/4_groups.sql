-- The groups in which a principal answers approvals. They belong to the credential, as roles do.
ALTER TABLE tokens ADD COLUMN groups text[] NOT NULL DEFAULT '{}';
ALTER TABLE links ADD COLUMN groups text[] NOT NULL DEFAULT '{}';
ALTER TABLE sessions ADD COLUMN groups text[] NOT NULL DEFAULT '{}';
