-- Each is a SignInRecord in JSON. They are only ever read and written with their actor.
ALTER TABLE session_store.actors ADD sign_ins text[] NOT NULL DEFAULT '{}';
