-- Release 1.0.0 would drop what later releases keep in a run's state, and would ignore limits. It
-- commits every step through `append_batch`, so that name is left to a function which refuses.
DROP FUNCTION append_batch;

-- 1.0.0 takes this class of error for an outage, and tells its caller to send the request again.
CREATE FUNCTION append_batch(batch jsonb, bulk bytea) RETURNS integer[] LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state
    USING MESSAGE = 'A later release of FuseOne has migrated this database. Upgrade this replica.';
END $$;
