-- The feed finds the leaf before each one in its run, however long the run is.
DROP INDEX leaves_by_run;
CREATE INDEX leaves_by_run ON leaves (run_id, position);
