-- Under its old name, a replica of release 1.0.0 would take other webhooks' events from it.
ALTER TABLE unannounced RENAME TO webhook_outbox;

-- An event enters the outbox with no webhook named, and is then copied for each that wants it.
ALTER TABLE webhook_outbox
    ADD COLUMN webhook text COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT unannounced_pkey,
    ADD PRIMARY KEY (run_id, seq, webhook);
DROP INDEX unannounced_by_due;
CREATE INDEX webhook_outbox_by_due ON webhook_outbox (webhook, due_at);

-- `append_rarer_rows` fills the outbox, since most of the kinds that it takes are not notable.
DROP TRIGGER announce ON notable;
DROP FUNCTION announce;
