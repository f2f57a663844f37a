//! Naming the transaction that something waits for.

/// Describes whichever of the processes in `$1` began its transaction first. 0 is a prepared transaction.
pub const OLDEST: &str = "
    SELECT CASE WHEN pid = 0 THEN 'a prepared transaction'
                ELSE format('process %s (%s)', pid, concat_ws(', ', 'role ' || usename, 'database ' || datname,
                                                              nullif(application_name, ''), state)) END
    FROM unnest($1) AS blockers (pid) LEFT JOIN pg_stat_activity USING (pid)
    WHERE pid = 0 OR datid IS NOT NULL ORDER BY pid <> 0, xact_start LIMIT 1";
