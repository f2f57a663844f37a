//! Tests of around.
