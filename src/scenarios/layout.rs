//! The source's own order: each folder imports only those before it, and no two siblings import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const ORDER: [&str; 21] = [
    "base",
    "config",
    "model",
    "diagnosis",
    "rules",
    "alerts",
    "cluster_report",
    "plans",
    "gates",
    "sources",
    "collect",
    "monitor",
    "record",
    "bundle",
    "outputs",
    "web",
    "doctor",
    "daemon",
    "repair",
    "cli",
    "main",
];
/// These may import anything, and a test anywhere may use the fixture.
const OF_TESTS: [&str; 3] = ["fixture", "scenarios", "tests"];

type Module = Vec<String>;

/// Each module under `directory`, with every module path that its code names.
fn read(directory: &Path, parent: &[String], modules: &mut BTreeMap<Module, Vec<Module>>) {
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let module = if name == "mod" { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() {
            read(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let named = named_in(&std::fs::read_to_string(&path).unwrap(), &module);
            modules.insert(module, named);
        }
    }
}

fn named_in(source: &str, module: &[String]) -> Vec<Module> {
    let code = source
        .split("mod tests {")
        .next()
        .unwrap_or_default()
        .lines()
        .filter(|line| !line.trim().starts_with("//"));
    let code = code.collect::<Vec<_>>().join(" ");
    let mut named = Vec::new();
    for (root, base) in [("crate::", &[][..]), ("super::", &module[..module.len() - 1])] {
        for rest in code.split(root).skip(1) {
            let end = rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap_or(rest.len());
            let list = rest[end..]
                .strip_prefix('{')
                .and_then(|list| list.split('}').next())
                .filter(|_| end == 0 || rest[..end].ends_with("::"));
            for last in list.unwrap_or_default().split(',') {
                let path = format!("{}{}", &rest[..end], last.trim());
                named.push(base.iter().cloned().chain(path.split("::").map(str::to_owned)).collect());
            }
        }
    }
    named
}

fn modules() -> BTreeMap<Module, Vec<Module>> {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    modules.retain(|module, _| {
        module[0] != "lib" && !module.iter().any(|name| OF_TESTS.contains(&name.as_str()))
    });
    modules
}

#[test]
fn paths_are_found_however_they_are_written() {
    let source = "use super::{a, b::C};\n// crate::no\nuse crate::d::{self, E};\nfn f() { crate::g::h(); }";
    let named: Vec<_> =
        named_in(source, &["m".to_owned(), "n".to_owned()]).iter().map(|path| path.join("::")).collect();
    assert_eq!(named, ["d::self", "d::E", "g::h", "m::a", "m::b::C"]);
}

#[test]
fn each_folder_imports_only_those_before_it() {
    let rank = |name: &str| {
        ORDER.iter().position(|folder| *folder == name).unwrap_or_else(|| panic!("{name} is not in ORDER"))
    };
    let mut backwards = BTreeSet::new();
    for (module, named) in modules() {
        let own = rank(&module[0]);
        let later = named.iter().filter(|path| !OF_TESTS.contains(&path[0].as_str()) && rank(&path[0]) > own);
        backwards.extend(later.map(|path| format!("{} imports {}", module.join("::"), path.join("::"))));
    }
    assert!(backwards.is_empty(), "{backwards:#?}");
}

#[test]
fn only_repair_gets_at_a_connection_that_could_write() {
    let mut outsiders = modules();
    outsiders.retain(|module, named| {
        !["sources", "repair"].contains(&module[0].as_str())
            && named.iter().flatten().any(|name| name == "plumbing")
    });
    assert!(outsiders.is_empty(), "{:?}", outsiders.keys());
}

#[test]
fn no_siblings_import_each_other_in_a_circle() {
    let (modules, mut edges) = (modules(), BTreeSet::new());
    for (module, named) in &modules {
        for path in named {
            let shared = module.iter().zip(path).take_while(|(a, b)| a == b).count();
            let siblings = module.get(..=shared).zip(path.get(..=shared));
            edges.extend(siblings.filter(|(_, to)| modules.contains_key(*to)));
        }
    }
    // An edge is on no circle unless others lead to it and from it.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "in a circle: {edges:?}");
}
