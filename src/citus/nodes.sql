-- Each distributed schema that has tables, and the primary that they are all on.
SELECT schemaid::regnamespace::text, node
FROM pg_dist_schema AS s, LATERAL (
    SELECT nodename || ':' || nodeport AS node
    FROM (SELECT logicalrelid FROM pg_dist_partition WHERE colocationid = s.colocationid LIMIT 1) AS one_table
    JOIN pg_dist_shard USING (logicalrelid)
    JOIN pg_dist_placement USING (shardid)
    JOIN pg_dist_node USING (groupid)
    WHERE noderole = 'primary' AND nodecluster = current_setting('citus.cluster_name')
    LIMIT 1) AS placed
