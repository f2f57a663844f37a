//! The check itself, on crates of a few lines.

use crate::circles;
use crate::modules::Crate;

fn circles_in(root: &str) -> Vec<String> {
    let found = circles::find(&Crate::parse(root, &|_| None));
    found.iter().map(|circle| circle.lines().next().unwrap().into()).collect()
}

/// The circles of a crate in which `b` uses `a`.
fn with_a(a: &str) -> Vec<String> {
    circles_in(&format!(
        "pub use b::Exported; mod a {{ {a} }} mod b {{ use crate::a::X; mod inner {{}} }} mod c {{}}"
    ))
}

#[test]
fn every_way_to_name_a_sibling_counts() {
    for a in [
        "use crate::b;",
        "pub(crate) use super::b::Y as Z;",
        "use crate::b::*;",
        "use crate::{c, b::{self, inner::Y}};",
        "use {std::fmt, crate::{c::{X}, b as other},};",
        "fn f() { crate::b::inner::g::<u8>() }",
        "struct S { field: super::b::Y }",
        r#"fn f() { println!("{}", crate::b::Y) }"#,
        "macro_rules! m { () => { $crate::b::g() } }",
        "mod deep { fn f() { use super::super::b::Y; } }",
        "use crate::Exported;",
        "use super::*; fn f() { b::g() }",
        "use super::*; fn f(_: Exported) {}",
        "use crate::{self as root}; fn f() { root::b::g() }",
    ] {
        assert_eq!(with_a(a), ["a -> b -> a"], "{a}");
    }
}

#[test]
fn what_only_looks_like_a_sibling_does_not() {
    for a in [
        "use crate::c;",
        "use other::b; fn f() { b::g() }",
        "mod b {} use self::b::Y; fn f() { b::g() }",
        "use super::*; fn f(b: u8) -> u8 { b }",
        "/// See [`crate::b`].\nconst S: &str = \"crate::b\"; // crate::b\n",
        "mod tests { use super::*; use super::b; }",
    ] {
        assert_eq!(with_a(a), [""; 0], "{a}");
    }
}

#[test]
fn a_parent_and_its_child_may_use_each_other() {
    let root = "mod p { struct Own; use self::x::f; mod x { use super::Own; use crate::p::y; } mod y { use super::*; } }";
    assert_eq!(circles_in(root), [""; 0]);
}

#[test]
fn circles_are_found_at_every_level() {
    let root = "mod p { mod q {
                    mod x { use super::y; } mod y { use crate::p::q; fn f() { q::z::g() } } mod z { use super::x; }
                } }
                mod r { mod low { use crate::s::high; } } mod s { mod high {} mod low { use crate::r; } }";
    assert_eq!(circles_in(root), ["p::q::x -> p::q::y -> p::q::z -> p::q::x", "r -> s -> r"]);
}

#[test]
fn files_are_followed_and_the_message_shows_each_link() {
    let read = |file: &str| match file {
        "a.rs" => Some("mod x;".into()),
        "a/x.rs" => Some("use crate::b::Y;".into()),
        "b/mod.rs" => Some("fn f() { super::a::g() }".into()),
        _ => None,
    };
    assert_eq!(
        circles::find(&Crate::parse("mod a; #[cfg(unix)] pub mod b;", &read)),
        ["a -> b -> a\n    a::x uses crate::b::Y\n    b uses super::a::g"]
    );
}
