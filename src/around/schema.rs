//! This module's part of the install script.

use pgrx::extension_sql_file;

extension_sql_file!(
    "../../sql/around/layouts.sql",
    name = "layouts",
    requires = ["administration"]
);
extension_sql_file!("../../sql/around/codes.sql", name = "codes", requires = ["layouts"]);
extension_sql_file!("../../sql/around/leases.sql", name = "leases", requires = ["codes"]);
extension_sql_file!("../../sql/around/adopting.sql", name = "adopting", requires = ["leases"]);
