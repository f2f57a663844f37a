//! Privileges on a relation.
