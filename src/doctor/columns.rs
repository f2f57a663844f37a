//! Columns that take IDs: are they wide enough, and do they mint for their own shard?

use shardid_core::id::Shard;

use super::{Finding, Severity};
use crate::catalog::Placement;
use crate::{settings, spi};

/// Columns whose default calls one of our minting functions or a shard's `next_id()`.
/// With the path pinned, such a call is printed with its schema.
const MINTING_COLUMNS: &str = r#"
    WITH home AS (SELECT extnamespace AS oid FROM pg_extension WHERE extname = 'shardid'),
    minters AS (
        SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE p.proname IN ('next_id', 'next_id_for', 'next_id_after', 'next_id_in')
          AND (n.oid = (TABLE home) OR n.nspname = 'shardid' OR n.nspname ~ '^shard_\d{4}$')),
    minting AS (
        SELECT adrelid AS relation, adnum AS attnum, pg_get_expr(adbin, adrelid) AS expression
        FROM pg_attrdef
        WHERE oid IN (SELECT objid FROM pg_depend
                      WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_proc'::regclass
                        AND refobjid IN (TABLE minters))
          -- The call is the whole default, not the argument of another.
          AND pg_get_expr(adbin, adrelid) ~ '^\(?("([^"]|"")+"|\w+)\.next_id\w*\('),
    holding AS (
        TABLE minting
        UNION
        SELECT conrelid, conkey[array_position(confkey, attnum)], NULL
        FROM pg_constraint JOIN minting ON confrelid = relation AND attnum = ANY (confkey)
        WHERE contype = 'f')
    SELECT c.oid::regclass::text AS "table", quote_ident(attname) AS "column", c.relnamespace::regnamespace::text AS schema,
           expression, (SELECT oid::regnamespace::text FROM home) AS home, format_type(atttypid, atttypmod) AS type,
           coalesce(nullif(t.typbasetype, 0), atttypid) = ANY ('{int2,int4,float4,float8}'::regtype[])
               OR atttypid = 'numeric'::regtype AND atttypmod >= 4
                  AND ((atttypmod - 4) >> 16) - ((atttypmod - 4) & 1023) < 19 AS is_narrow
    FROM holding
    JOIN pg_class c ON c.oid = relation
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, holding.attnum)
    JOIN pg_type t ON t.oid = atttypid
    ORDER BY 1, 2"#;

pub fn check() -> Vec<Finding> {
    spi::select(MINTING_COLUMNS, &[], |row| {
        [too_narrow(row), mints_for_another_shard(row), mints_for_another_server(row)]
    })
    .into_iter()
    .flatten()
    .flatten()
    .collect()
}

fn too_narrow(row: &spi::Row) -> Option<Finding> {
    let problem = || format!("type {} is too narrow for an ID", row.text("type"));
    row.get::<bool>("is_narrow").then(|| finding(row, problem(), "TYPE bigint"))
}

/// The shard that a default mints for.
#[derive(PartialEq)]
enum Minted {
    For(Shard),
    ForDefaultShard,
}

fn minted(row: &spi::Row) -> Option<Minted> {
    let expression = row.nullable_text("expression")?;
    let (function_schema, argument) = expression.strip_suffix(')')?.split_once(".next_id(")?;
    match Shard::from_schema_name(function_schema) {
        Some(shard) => Some(Minted::For(shard)),
        None if function_schema != row.text("home") => None,
        None if argument.is_empty() => Some(Minted::ForDefaultShard),
        None => {
            // A constant is printed as (5)::bigint or '5'::bigint.
            let number = argument.strip_suffix("::bigint")?.trim_matches(['(', ')', '\'']);
            Shard::new(number.parse().ok()?).map(Minted::For)
        }
    }
}

fn mints_for_another_shard(row: &spi::Row) -> Option<Finding> {
    let schema = row.text("schema");
    let own = Shard::from_schema_name(&schema)?;
    let other = match minted(row).filter(|minted| *minted != Minted::For(own))? {
        Minted::For(shard) => format!("shard {shard}"),
        Minted::ForDefaultShard => "whichever shard is shardid.default_shard".into(),
    };
    let problem = format!("the default mints for {other}, but the table is in shard {own}");
    Some(finding(row, problem, &format!("SET DEFAULT {schema}.next_id()")))
}

fn mints_for_another_server(row: &spi::Row) -> Option<Finding> {
    let shard = match minted(row).filter(|_| !row.text("schema").starts_with("shard_"))? {
        Minted::For(shard) => shard,
        Minted::ForDefaultShard => settings::default_shard(),
    };
    let server = Placement::of(shard).filter(|it| !it.is_local())?.server;
    let problem =
        format!("the default mints for shard {shard}, which lives on server \"{server}\"");
    Some(finding(row, problem, &format!("SET DEFAULT {}.next_id_for({shard})", row.text("home"))))
}

fn finding(row: &spi::Row, problem: String, change: &str) -> Finding {
    let (table, column) = (row.text("table"), row.text("column"));
    Finding::new(
        Severity::Error,
        format!("{table}.{column}"),
        problem,
        format!("ALTER TABLE {table} ALTER COLUMN {column} {change};"),
    )
}
