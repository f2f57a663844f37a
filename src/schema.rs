//! The install script, in order. Functions are declared by hand, so that `sql/` shows the
//! whole interface with its volatility, comments and grants.

use pgrx::extension_sql_file;

extension_sql_file!("../sql/minting.sql", name = "minting", bootstrap);
extension_sql_file!("../sql/decoding.sql", name = "decoding", requires = ["minting"]);
extension_sql_file!("../sql/catalog.sql", name = "catalog", requires = ["decoding"]);
extension_sql_file!("../sql/lastval.sql", name = "lastval", requires = ["catalog"]);
extension_sql_file!("../sql/shards.sql", name = "shards", requires = ["lastval"]);
extension_sql_file!("../sql/administration.sql", name = "administration", requires = ["shards"]);
extension_sql_file!("../sql/clocks.sql", name = "clocks", requires = ["administration"]);
extension_sql_file!("../sql/layouts.sql", name = "layouts", requires = ["clocks"]);
extension_sql_file!("../sql/codes.sql", name = "codes", requires = ["layouts"]);
extension_sql_file!("../sql/leases.sql", name = "leases", requires = ["codes"]);
extension_sql_file!("../sql/adopt.sql", name = "adopt", requires = ["leases"]);
extension_sql_file!("../sql/servers.sql", name = "servers", requires = ["adopt"]);
extension_sql_file!("../sql/migrations.sql", name = "migrations", requires = ["servers"]);
extension_sql_file!("../sql/routers.sql", name = "routers", requires = ["migrations"]);
extension_sql_file!("../sql/moves.sql", name = "moves", requires = ["routers"]);
extension_sql_file!("../sql/copies.sql", name = "copies", requires = ["moves"]);
extension_sql_file!("../sql/citus.sql", name = "citus", requires = ["copies"]);
extension_sql_file!("../sql/privileges.sql", name = "privileges", finalize);
