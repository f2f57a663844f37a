//! Circles among siblings, where a module answers for all that is below it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::modules::Crate;

/// For each module, the siblings that it uses, each with one place where it does.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// The shortest circle through each module that is on one: a line that names it, and one for each link.
pub fn find(parsed: &Crate) -> Vec<String> {
    let graph = sibling_graph(parsed);
    let (mut circles, mut named) = (Vec::new(), BTreeSet::new());
    for start in graph.keys() {
        if !named.contains(start)
            && let Some(circle) = shortest_circle(&graph, start)
        {
            let links = circle.windows(2).map(|link| graph[&link[0]][&link[1]].clone());
            let lines: Vec<String> = [circle.join(" -> ")].into_iter().chain(links).collect();
            circles.push(lines.join("\n    "));
            named.extend(circle);
        }
    }
    circles
}

fn sibling_graph(parsed: &Crate) -> Graph {
    let mut graph = Graph::new();
    for (user, used, path) in parsed.uses() {
        // Two paths that never part are a module and its ancestor.
        if let Some(fork) = user.iter().zip(&used).position(|(one, other)| one != other) {
            let siblings = graph.entry(user[..=fork].join("::")).or_default();
            let place = || format!("{} uses {}", user.join("::"), path.join("::"));
            siblings.entry(used[..=fork].join("::")).or_insert_with(place);
        }
    }
    graph
}

fn shortest_circle(graph: &Graph, start: &str) -> Option<Vec<String>> {
    let (mut trails, mut seen) = (VecDeque::from([vec![start.to_owned()]]), BTreeSet::new());
    while let Some(trail) = trails.pop_front() {
        for next in graph.get(trail.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [trail.clone(), vec![next.clone()]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                trails.push_back(longer);
            }
        }
    }
    None
}
