-- The primary that has the tables of distributed schema $1. They are all on one.
SELECT nodename, nodeport
FROM pg_dist_schema
JOIN pg_dist_partition USING (colocationid)
JOIN pg_dist_shard USING (logicalrelid)
JOIN pg_dist_placement USING (shardid)
JOIN pg_dist_node USING (groupid)
WHERE schemaid = to_regnamespace($1) AND noderole = 'primary' AND nodecluster = current_setting('citus.cluster_name')
LIMIT 1
