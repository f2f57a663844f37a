-- This database's slots and subscriptions whose names start with $1, each with the command that drops it.
SELECT 'slot', slot_name, format('SELECT pg_drop_replication_slot(%L);', slot_name)
FROM pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, $1)
UNION ALL
SELECT 'subscription', subname,
       format('ALTER SUBSCRIPTION %I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); DROP SUBSCRIPTION %1$I;', subname)
FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database() AND starts_with(subname, $1)
