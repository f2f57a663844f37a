//! A crate's modules, and which of them each one uses.
//!
//! It reads tokens rather than syntax, so that paths in a macro's arguments count too.

use std::collections::BTreeMap;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. A module's own path starts below `crate`.
pub type Path = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` binds: a name, or `*`.
    imports: Vec<(String, Path)>,
    /// Every path as it is written, those of imports included.
    paths: Vec<Path>,
}

#[derive(Default)]
pub struct Crate {
    modules: BTreeMap<Path, Module>,
}

/// Gives the text of a file below `src`, if there is one.
type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Where a path leads.
enum Target {
    Module(Path),
    ItemOf(Path),
}

impl Crate {
    pub fn parse(root: &str, read: Read) -> Self {
        let mut parsed = Self::default();
        parsed.scan(&Path::new(), root.parse().expect("the root is Rust"), read);
        parsed
    }

    fn scan(&mut self, here: &Path, stream: TokenStream, read: Read) {
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let mut rest = &tokens[..];
        while let Some((first, after)) = rest.split_first() {
            let module = self.modules.entry(here.clone()).or_default();
            rest = match rest {
                [TokenTree::Ident(word), TokenTree::Ident(name), body, after @ ..]
                    if word == "mod" =>
                {
                    let child = [here.clone(), vec![name_of(name)]].concat();
                    let body = match body {
                        TokenTree::Group(inline) => inline.stream(),
                        _ => load(&child, read),
                    };
                    self.scan(&child, body, read);
                    after
                }
                [TokenTree::Ident(word), tree @ ..] if word == "use" => module.import(&[], tree),
                [TokenTree::Ident(_), ..] => {
                    let (path, after) = split_path(rest);
                    // A lone word in lower case is most likely a variable.
                    if path.len() > 1 || path[0].starts_with(char::is_uppercase) {
                        module.paths.push(path);
                    }
                    after
                }
                _ => {
                    if let TokenTree::Group(group) = first {
                        self.scan(here, group.stream(), read);
                    }
                    after
                }
            };
        }
    }

    /// Each module with each that it uses, and the path that does so.
    pub fn uses(&self) -> impl Iterator<Item = (&Path, Path, &Path)> {
        self.modules.iter().flat_map(move |(user, module)| {
            module.paths.iter().flat_map(move |path| {
                // Every step counts: a path also uses a module that only re-exports its item.
                (1..=path.len()).filter_map(move |length| {
                    let (Target::Module(used) | Target::ItemOf(used)) =
                        self.resolve(user, &path[..length], &mut Vec::new())?;
                    Some((user, used, path))
                })
            })
        })
    }

    /// `None` for a path that leaves the crate, or names an item of `from` itself.
    fn resolve(&self, from: &Path, path: &[String], open: &mut Vec<Path>) -> Option<Target> {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                name => match self.look_up(&at, name, open) {
                    Some(Target::Module(module)) => at = module,
                    None if index > 0 => return Some(Target::ItemOf(at)),
                    other => return other,
                },
            }
        }
        Some(Target::Module(at))
    }

    /// A child of `scope`, or something it imports. `open` holds the look-ups under way, since
    /// imports can lead back to themselves.
    fn look_up(&self, scope: &Path, name: &str, open: &mut Vec<Path>) -> Option<Target> {
        let child = [scope.clone(), vec![name.into()]].concat();
        if self.modules.contains_key(&child) {
            return Some(Target::Module(child));
        }
        if open.contains(&child) {
            return None;
        }
        open.push(child);
        let imports = &self.modules.get(scope)?.imports;
        let target = match imports.iter().find(|(bound, _)| bound == name) {
            Some((_, path)) => self.resolve(scope, path, open),
            None => {
                imports.iter().filter(|(bound, _)| bound == "*").find_map(|(_, path)| {
                    match self.resolve(scope, path, open)? {
                        Target::Module(globbed) => self.look_up(&globbed, name, open),
                        Target::ItemOf(_) => None,
                    }
                })
            }
        };
        open.pop();
        target
    }
}

impl Module {
    /// Takes one `use` tree from the front of `tokens`, and returns what follows it.
    fn import<'a>(&mut self, prefix: &[String], tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let (segments, rest) = split_path(tokens);
        let mut path = [prefix, &segments].concat();
        path.pop_if(|last| last == "self" && !prefix.is_empty());
        let (bound, rest) = match rest {
            [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
                let members: Vec<TokenTree> = group.stream().into_iter().collect();
                for member in members.split(|token| is(token, ',')).filter(|it| !it.is_empty()) {
                    self.import(&path, member);
                }
                return rest;
            }
            [star, rest @ ..] if is(star, '*') => (Some("*".into()), rest),
            [TokenTree::Ident(_), TokenTree::Ident(alias), rest @ ..] => {
                (Some(name_of(alias)), rest)
            }
            _ => (path.last().cloned(), rest),
        };
        self.imports.extend(bound.map(|bound| (bound, path.clone())));
        self.paths.push(path);
        rest
    }
}

fn load(module: &Path, read: Read) -> TokenStream {
    let stem = module.join("/");
    let text = read(&format!("{stem}.rs")).or_else(|| read(&format!("{stem}/mod.rs")));
    let text = text.unwrap_or_else(|| panic!("module {stem} has no file"));
    text.parse().unwrap_or_else(|error| panic!("module {stem}: {error}"))
}

/// Splits `a::b::` or `a::b` from the front of `tokens`.
fn split_path(mut tokens: &[TokenTree]) -> (Path, &[TokenTree]) {
    let mut path = Path::new();
    while let [TokenTree::Ident(segment), rest @ ..] = tokens {
        path.push(name_of(segment));
        match rest {
            [one, two, rest @ ..] if is(one, ':') && is(two, ':') => tokens = rest,
            _ => return (path, rest),
        }
    }
    (path, tokens)
}

fn name_of(ident: &proc_macro2::Ident) -> String {
    ident.to_string().trim_start_matches("r#").into()
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
