//! Imports run one way, as `CONTRIBUTING.md` has it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// Every entry of `src/`, from the top down. A module imports from its own row and from lower rows.
const LAYERS: [&str; 13] = [
    "main bench",
    "cli",
    "app stream",
    "ui",
    "counters doctor export health history llm remote sharing why",
    "command",
    "config",
    "sources presentation",
    "diagnosis backends",
    "specs platform",
    "input",
    "snapshot",
    // Unit tests at every level use these fixtures, which may be made of anything.
    "testing",
];

const VENDORS: [&str; 4] = ["amd", "apple", "intel", "nvidia"];

/// A path from the crate's root.
type Route = Vec<String>;

#[derive(Default)]
struct File {
    /// The module that is being visited, which may be an inline one.
    scope: Route,
    /// Every path of the crate that the file names.
    paths: Vec<Route>,
    /// The paths behind the names that the file's `use` lines bring in.
    aliases: BTreeMap<String, Route>,
}

impl File {
    fn note(&mut self, written: &[String]) -> Option<Route> {
        let mut path = self.scope.clone();
        written.first().filter(|first| ["crate", "super", "self"].contains(&first.as_str()))?;
        for segment in written {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        Some(self.paths.push_mut(path).clone())
    }

    fn note_tree(&mut self, tree: &UseTree, before: &[String]) {
        let with = |name: &syn::Ident| [before, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(step) => self.note_tree(&step.tree, &with(&step.ident)),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.note_tree(it, before)),
            UseTree::Glob(_) => drop(self.note(before)),
            UseTree::Rename(renamed) => drop(self.note(&with(&renamed.ident))),
            UseTree::Name(name) => {
                let path = self.note(&with(&name.ident));
                self.aliases.extend(path.map(|path| (name.ident.to_string(), path)));
            }
        }
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&item.tree, &[]);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        self.scope.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.scope.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&Vec::from_iter(path.segments.iter().map(|it| it.ident.to_string())));
        visit::visit_path(self, path);
    }
}

fn read(path: &Path, module: &[String], files: &mut BTreeMap<Route, File>) {
    for path in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let mut module = module.to_vec();
        let name = path.file_stem().unwrap().to_str().unwrap();
        module.extend((name != "mod" && name != "lib").then(|| name.into()));
        if path.is_dir() {
            read(&path, &module, files);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let mut file = File { scope: module.clone(), ..File::default() };
            file.visit_file(&syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap());
            files.insert(module, file);
        }
    }
}

/// The module of the file that defines what a path names, behind any re-exports.
fn home(path: &[String], files: &BTreeMap<Route, File>) -> Route {
    let depth = (0..=path.len()).rfind(|&depth| files.contains_key(&path[..depth])).unwrap();
    let (module, rest) = path.split_at(depth);
    match rest.first().and_then(|name| files[module].aliases.get(name)) {
        Some(target) if *target != path[..=depth] => home(&[target, &rest[1..]].concat(), files),
        _ => module.to_vec(),
    }
}

/// Each file's module, with the modules that it imports from.
static IMPORTS: LazyLock<BTreeMap<Route, BTreeSet<Route>>> = LazyLock::new(|| {
    let mut files = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut files);
    let homes = |file: &File| file.paths.iter().map(|path| home(path, &files)).collect();
    files.iter().map(|(module, file)| (module.clone(), homes(file))).collect()
});

/// The imports between entries of one folder. A file and the parts in its own folder are one entry.
fn imports_among_siblings() -> BTreeMap<Route, BTreeSet<Route>> {
    let mut edges = BTreeMap::<Route, BTreeSet<Route>>::new();
    for (from, targets) in
        IMPORTS.iter().filter(|(from, _)| from.first().is_none_or(|top| top != "testing"))
    {
        for to in targets {
            if let Some(fork) = from.iter().zip(to).position(|(one, other)| one != other) {
                edges.entry(from[..=fork].to_vec()).or_default().insert(to[..=fork].to_vec());
            }
        }
    }
    edges
}

#[test]
fn every_file_imports_only_from_its_own_layer_and_those_below() {
    let layer = |module: &Route| {
        let Some(top) = module.first() else { return 0 };
        let layer = LAYERS.iter().position(|row| row.split(' ').any(|name| name == top));
        layer.unwrap_or_else(|| panic!("{top} is in no layer"))
    };
    let mut upwards = Vec::new();
    for (from, targets) in
        IMPORTS.iter().filter(|(from, _)| from.first().is_none_or(|top| top != "testing"))
    {
        let own = layer(from);
        let higher = targets.iter().filter(|to| layer(to) < own);
        upwards.extend(higher.map(|to| format!("{} uses {}", from.join("/"), to.join("/"))));
    }
    assert!(upwards.is_empty(), "{upwards:#?}");
}

#[test]
fn no_files_or_folders_import_each_other_however_indirectly() {
    let edges = imports_among_siblings();
    assert!(edges[&vec!["cli".into()]].contains(&vec!["history".into()]));
    let mut circles = Vec::new();
    for start in edges.keys() {
        let (mut trails, mut seen) = (vec![vec![start]], BTreeSet::new());
        while let Some(trail) = trails.pop() {
            for next in edges.get(trail[trail.len() - 1]).into_iter().flatten() {
                if next == start {
                    circles.push(Vec::from_iter(trail.iter().map(|it| it.join("/"))).join(" > "));
                } else if next > start && seen.insert(next) {
                    trails.insert(0, [&trail[..], &[next]].concat());
                }
            }
        }
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn no_vendor_imports_another() {
    let edges = imports_among_siblings();
    let vendors = VENDORS.map(|vendor| vec!["backends".to_owned(), vendor.into()]);
    for vendor in &vendors {
        let other = edges.get(vendor).into_iter().flatten().find(|it| vendors.contains(it));
        assert_eq!(other, None, "{vendor:?}");
    }
}
