CREATE TABLE vertigo_layout (version integer NOT NULL);
INSERT INTO vertigo_layout VALUES (1);

CREATE SEQUENCE vertigo_versions;

-- Room in each page lets an update leave the index alone. Inboxes delete as many rows as they add, and a listing
-- steps over those until a vacuum, so one comes early.
CREATE TABLE vertigo_records (
	version bigint NOT NULL,
	expires timestamptz,
	shard   integer NOT NULL,
	letter  "char" NOT NULL,
	name    bytea NOT NULL,
	id      bytea NOT NULL,
	item    bytea NOT NULL,
	value   bytea NOT NULL,
	PRIMARY KEY (letter, name, shard, id, item)
) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000);

CREATE INDEX vertigo_records_expiry ON vertigo_records (expires) WHERE expires IS NOT NULL;

-- The procedures commit for themselves. A plain statement would keep its locks until the client's next message,
-- which a frozen client may never send.

-- The arrays have an element for each write, in the order of the keys. A null value deletes. A TTL is in
-- microseconds. An expected version is null for a write without a condition.
CREATE PROCEDURE vertigo_commit(
	letters "char"[], names bytea[], shards integer[], ids bytea[], items bytea[],
	new_values bytea[], ttls bigint[], expected_versions bigint[], INOUT new_version bigint
) LANGUAGE plpgsql AS $$
DECLARE
	began timestamptz := clock_timestamp();
	w record;
BEGIN
	new_version := nextval('vertigo_versions');

	-- Every key is locked here, in one order, so commits neither interleave nor deadlock. Plain writes are done too.
	-- A deletion or a conditional write only locks its row, or a stand-in of version 0 if there is none.
	INSERT INTO vertigo_records (letter, name, shard, id, item, value, expires, version)
	SELECT letter, name, shard, id, item, coalesce(value, ''), began + ttl * interval '1 microsecond',
		CASE WHEN value IS NULL OR expected IS NOT NULL THEN 0 ELSE new_version END
	FROM unnest(letters, names, shards, ids, items, new_values, ttls, expected_versions)
		AS writes (letter, name, shard, id, item, value, ttl, expected)
	ON CONFLICT (letter, name, shard, id, item) DO UPDATE
	SET value = excluded.value, expires = excluded.expires, version = excluded.version
	WHERE excluded.version <> 0;

	FOR w IN
		SELECT * FROM unnest(letters, names, shards, ids, items, new_values, ttls, expected_versions)
			AS writes (letter, name, shard, id, item, value, ttl, expected)
		WHERE value IS NULL OR expected IS NOT NULL
	LOOP
		IF w.value IS NULL THEN
			DELETE FROM vertigo_records
			WHERE (letter, name, shard, id, item) = (w.letter, w.name, w.shard, w.id, w.item)
				AND version = coalesce(w.expected, version);
		ELSE
			UPDATE vertigo_records
			SET value = w.value, expires = began + w.ttl * interval '1 microsecond', version = new_version
			WHERE (letter, name, shard, id, item) = (w.letter, w.name, w.shard, w.id, w.item) AND version = w.expected;
		END IF;
		IF NOT FOUND THEN
			ROLLBACK;
			new_version := 0;
			RETURN;
		END IF;
	END LOOP;

	IF current_setting('synchronous_commit') = 'off' THEN
		SET LOCAL synchronous_commit = on;
	END IF;
	COMMIT;
END $$;

-- It waits for no lock. The wait is the microseconds until the next expiry, or null if there is none.
CREATE PROCEDURE vertigo_sweep(INOUT removed bigint, INOUT wait bigint) LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM vertigo_records WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM vertigo_records WHERE expires <= now() ORDER BY expires LIMIT 1000 FOR UPDATE SKIP LOCKED
	));
	GET DIAGNOSTICS removed = ROW_COUNT;
	SELECT extract(epoch FROM expires - clock_timestamp()) * 1000000 INTO wait
	FROM vertigo_records WHERE expires IS NOT NULL ORDER BY expires LIMIT 1;

	IF current_setting('synchronous_commit') = 'off' THEN
		SET LOCAL synchronous_commit = on;
	END IF;
	COMMIT;
END $$;

-- Records.
SELECT setval('vertigo_versions', 41);
INSERT INTO vertigo_records VALUES (41, '2200-01-01 00:00Z', 258, 'i', 'lot', '7', '\x00ff', 'sold');
