//! The folders of `src/` depend on each other one way only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The folders that the code in `path` names, apart from its tests.
fn imports(path: &Path, found: &mut BTreeSet<String>) {
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| imports(&entry.unwrap().path(), found));
    } else if path.extension().is_some_and(|end| end == "rs") && !path.ends_with("tests.rs") {
        let text = fs::read_to_string(path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let names = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => Vec::from_iter(list.split('}').next().unwrap().split(',')),
            None => vec![rest],
        });
        let first_word =
            |name: &str| name.trim().chars().take_while(|c| c.is_alphanumeric()).collect();
        found.extend(names.map(first_word));
    }
}

#[test]
fn no_folder_depends_on_itself_and_analysis_knows_no_probes() {
    let mut graph = BTreeMap::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let (path, mut found) = (entry.unwrap().path(), BTreeSet::new());
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        assert!(path.is_dir() || ["lib.rs", "main.rs"].contains(&&*name), "{name} is loose");
        imports(&path, &mut found);
        found.remove(&name);
        graph.insert(name, found);
    }
    assert!(graph["analysis"].contains("coverage") && !graph["analysis"].contains("probe"));

    while !graph.is_empty() {
        let is_leaf = |(_, imports): &(&String, &BTreeSet<String>)| {
            imports.iter().all(|it| !graph.contains_key(it))
        };
        let leaf = graph.iter().find(is_leaf).unwrap_or_else(|| panic!("a cycle among {graph:#?}"));
        graph.remove(&leaf.0.clone());
    }
}
