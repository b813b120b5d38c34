CREATE TABLE memory_service.documents (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    base text NOT NULL,
    -- Keyed, over the tenant, the base and the name.
    name_digest bytea NOT NULL UNIQUE,
    -- Numbers of versions. None is given twice, since its tombstone stays.
    last_number integer NOT NULL,
    newest integer NOT NULL,
    served integer,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX documents_by_base ON memory_service.documents (tenant, base, id);

-- A version is also its own job: first to be ingested, and once it is retired, to be erased.
-- So it outlives its document.
CREATE TABLE memory_service.document_versions (
    id uuid PRIMARY KEY,
    document_id uuid NOT NULL,
    number integer NOT NULL,
    tenant text NOT NULL,
    base text NOT NULL,
    artifact_id uuid,
    sealed bytea NOT NULL,
    -- Inline text, until it has been ingested.
    sealed_text bytea,
    passages_indexed integer NOT NULL DEFAULT 0,
    retired boolean NOT NULL DEFAULT false,
    -- It was served until another took its place, so it is owed a tombstone.
    superseded boolean NOT NULL DEFAULT false,
    -- When a replica may take the job, or take it over. NULL when there is none.
    due_at timestamptz DEFAULT now(),
    lease uuid,
    -- How often it has been taken since it last made progress.
    stalls integer NOT NULL DEFAULT 0,
    UNIQUE (document_id, number)
);
CREATE INDEX document_versions_due ON memory_service.document_versions (retired, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX document_versions_by_artifact ON memory_service.document_versions (artifact_id)
    WHERE artifact_id IS NOT NULL;

-- Each is an entry of the index, which holds its text.
CREATE TABLE memory_service.passages (
    id uuid PRIMARY KEY,
    version_id uuid NOT NULL REFERENCES memory_service.document_versions,
    position integer NOT NULL,
    sealed bytea NOT NULL,
    UNIQUE (version_id, position)
);
