//! A moving shard's sequences, other than its generator. No trigger can turn `nextval` away, so a
//! server that does not own the shard has them used up, and keeps their true state in a table.
//!
//! `ALTER SEQUENCE` waits for those who took a value, discards the values that others have cached,
//! and makes the `setval` that follows it part of the transaction.

use shardid_pg::spi::quote_literal;

use super::endpoints::Endpoint;
use super::group::Group;
use super::objects::{self, Contents, Kind};
use super::waits::{self, Excludes};

fn table(group: &Group) -> String {
    format!("{}_sequences", group.sentinel())
}

pub fn stop(server: &Endpoint, group: &Group, contents: &Contents) {
    let (table, names) = (table(group), contents.names_of(Kind::Sequence));
    if names.is_empty() || objects::has_table(server, &table) {
        return;
    }
    let save = |name: &&str| {
        let sequence = quote_literal(name);
        format!(
            "INSERT INTO {table} SELECT seqrelid, seqcycle FROM pg_sequence WHERE seqrelid = {sequence}::regclass;
             ALTER SEQUENCE {name} NO CYCLE;
             UPDATE {table} SET (last_value, is_called) = (SELECT last_value, is_called FROM {name})
             WHERE sequence = {sequence}::regclass;"
        )
    };
    let sql = format!(
        "CREATE TABLE {table} (sequence regclass PRIMARY KEY, cycles boolean, last_value bigint, is_called boolean); {}
         SELECT count(setval(sequence, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END))
         FROM {table} JOIN pg_sequence ON seqrelid = sequence",
        names.iter().map(save).collect::<String>()
    );
    waits::run_locking(server, &contents.oids(), Excludes::Writers, &sql);
}

/// Whoever has so much as read `pg_sequences` on the target would hold up the release, while nobody takes writes.
pub fn outwait_readers(target: &Endpoint, group: &Group) {
    let table = table(group);
    if objects::has_table(target, &table) {
        let readers = format!(
            "SELECT ARRAY(SELECT coalesce(pid, 0)::bigint FROM pg_locks JOIN pg_database d ON d.oid = database JOIN {table} ON sequence = relation
                          WHERE datname = current_database() AND mode <> 'AccessShareLock')"
        );
        waits::outwait(target, &readers, "let go of the copy's sequences");
    }
}

/// The statements that undo `stop`, if there is anything to undo.
pub fn release_statements(server: &Endpoint, group: &Group) -> Option<String> {
    let table = table(group);
    objects::has_table(server, &table).then(|| {
        let alter = format!(
            "SELECT format('ALTER SEQUENCE %s %s CYCLE;', sequence, CASE WHEN NOT cycles THEN 'NO' END)
             FROM {table} JOIN pg_sequence ON seqrelid = sequence"
        );
        format!(
            "{} SELECT count(setval(sequence, last_value, is_called)) FROM {table} JOIN pg_sequence ON seqrelid = sequence;
             DROP TABLE {table};",
            server.rows::<String>(&alter, &[]).concat()
        )
    })
}

/// The statements that give the target the state of every sequence, once the source has stopped
/// them. The generators go too, and the record of which layout a sequence counts for.
pub fn copy_statements(source: &Endpoint, group: &Group, contents: &Contents) -> String {
    const BINDINGS: &str = "
        SELECT format('DELETE FROM shardid.sequence_layouts WHERE sequence::oid = %L::regclass;
                       INSERT INTO shardid.sequence_layouts VALUES (%1$L, %L, %L);', sequence, layout, definition)
        FROM shardid.sequence_layouts WHERE sequence::oid = ANY ($2::oid[])";
    let generator = |name: &str| {
        let sequence = quote_literal(name);
        format!(
            "SELECT format('SELECT setval(%L, %s, %L);', {sequence}, last_value, is_called) FROM {name}"
        )
    };
    let mut queries: Vec<String> =
        contents.names_of(Kind::Generator).into_iter().map(generator).collect();
    if contents.of_kind(Kind::Sequence).next().is_some() {
        let table = table(group);
        queries.push(format!(
            "SELECT format('UPDATE {table} SET (last_value, is_called) = (%s, %L) WHERE sequence = %L::regclass;',
                           last_value, is_called, sequence) FROM {table}"
        ));
    }
    queries.push(BINDINGS.into());
    source.rows::<String>(&queries.join(" UNION ALL "), &contents.parameters()).concat()
}
