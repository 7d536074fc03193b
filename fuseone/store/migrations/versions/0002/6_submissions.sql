-- A form of the console that was sent, and where it led, so that sending it again does nothing.
-- A row holds no content, mirrors no step, and is deleted after a day.
CREATE TABLE submissions (
    key text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL,
    location text COLLATE "C",
    notice text COLLATE "C"
);
CREATE INDEX submissions_by_time ON submissions (at);
