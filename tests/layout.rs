//! The shape of the source tree: imports point one way, and the manual's map is true.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use proc_macro2::{TokenStream, TokenTree};
use serde::Deserialize;
use syn::visit::{self, Visit};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A path such as `crate::ring::Ring`, split at each `::`.
type Segments = Vec<String>;

/// What one module says about the others.
#[derive(Default)]
struct Module {
    /// The names that `use` brings in, with the path of each.
    aliases: BTreeMap<String, Segments>,
    /// The paths that the module depends on. A re-export is not one, unless the module's own code
    /// uses the name.
    dependencies: Vec<Segments>,
}

/// The modules of a crate, by their paths from its root.
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(root_file: &Path) -> Self {
        let mut reader = Reader {
            modules: BTreeMap::from([(Vec::new(), Module::default())]),
            current: Vec::new(),
            root_folder: root_file.parent().unwrap(),
        };
        reader.read_file(root_file);
        Self(reader.modules)
    }

    /// The module that defines what `path` means in the module `from`, with re-exports followed.
    /// There is none for a local name, or for an item of another crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&module[..], &path[index..=index]].concat();
            let alias = self.0[&module].aliases.get(segment);
            match (segment.as_str(), alias) {
                ("self", _) => {}
                ("crate", _) => module.clear(),
                ("super", _) => module.truncate(module.len() - 1),
                // A name that stands alone is a variable or a function, even if a module has it
                // too.
                _ if path.len() > 1 && self.0.contains_key(&child) => module = child,
                (_, Some(alias)) if alias[0] != *segment || self.0.contains_key(&child) => {
                    return self.resolve(&module, &[alias, &path[index + 1..]].concat());
                }
                _ => return (index > 0).then_some(module),
            }
        }
        Some(module)
    }

    /// The imports between siblings, each with one path that shows it.
    ///
    /// A module answers for all the modules inside it. A parent's own items count as one more of
    /// its children, `self`.
    fn imports(&self) -> BTreeMap<(String, String), String> {
        let mut imports = BTreeMap::new();
        for (user, module) in &self.0 {
            for path in &module.dependencies {
                let Some(used) = self.resolve(user, path) else {
                    continue;
                };
                if used != *user {
                    let depth = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
                    let siblings = (sibling_name(user, depth), sibling_name(&used, depth));
                    imports.entry(siblings).or_insert(path.join("::"));
                }
            }
        }
        imports
    }

    /// Describes each import that is part of a circle.
    fn circular_imports(&self) -> Vec<String> {
        let imports = self.imports();
        let mut circular = Vec::new();
        for ((user, used), path) in &imports {
            let mut reached = BTreeSet::new();
            let mut pending = vec![used];
            while let Some(module) = pending.pop() {
                if reached.insert(module) {
                    let onward = imports.keys().filter(|(from, _)| from == module);
                    pending.extend(onward.map(|(_, to)| to));
                }
            }
            if reached.contains(user) {
                circular.push(format!("{user} imports {used} ({path})"));
            }
        }
        circular
    }
}

/// Names the child that `module` belongs to, among the children of its ancestor at `depth`.
fn sibling_name(module: &[String], depth: usize) -> String {
    let mut name = module[..depth].to_vec();
    name.push(module.get(depth).cloned().unwrap_or("self".to_owned()));
    name.join("::")
}

/// Walks a crate's syntax, and follows each `mod` to its file.
struct Reader<'a> {
    modules: BTreeMap<Segments, Module>,
    current: Segments,
    root_folder: &'a Path,
}

impl Reader<'_> {
    fn read_file(&mut self, file: &Path) {
        let source = fs::read_to_string(file).unwrap();
        self.visit_file(&syn::parse_file(&source).unwrap());
    }

    fn module(&mut self) -> &mut Module {
        self.modules.get_mut(&self.current).unwrap()
    }

    fn read_use(&mut self, tree: &syn::UseTree, mut path: Segments, is_re_export: bool) {
        let (last, alias) = match tree {
            syn::UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.read_use(&tree.tree, path, is_re_export);
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(tree, path.clone(), is_re_export);
                }
                return;
            }
            syn::UseTree::Name(tree) => (tree.ident.to_string(), None),
            syn::UseTree::Rename(tree) => (tree.ident.to_string(), Some(tree.rename.to_string())),
            syn::UseTree::Glob(_) => ("*".to_owned(), None),
        };
        if last != "self" {
            path.push(last);
        }
        if !is_re_export {
            self.module().dependencies.push(path.clone());
        }
        let name = alias.unwrap_or(path[path.len() - 1].clone());
        self.module().aliases.insert(name, path);
    }

    /// Finds the paths in a macro's arguments, which syn leaves unparsed.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut colons = 0;
        for token in tokens {
            match (token, paths.last_mut()) {
                (TokenTree::Punct(sign), _) if sign.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.read_tokens(group.stream()),
                _ => {}
            }
            colons = 0;
        }
        // These words stand alone only in a visibility, such as `pub(super)`.
        paths.retain(|path| *path != ["super"] && *path != ["crate"]);
        self.module().dependencies.extend(paths);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.attrs.iter().any(is_cfg_test) {
            return;
        }
        self.current.push(item.ident.to_string());
        self.modules.entry(self.current.clone()).or_default();
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else {
            // A module that `#[path]` puts elsewhere counts as empty.
            let stem = self.root_folder.join(self.current.join("/"));
            for file in [stem.with_extension("rs"), stem.join("mod.rs")] {
                if file.exists() {
                    self.read_file(&file);
                }
            }
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_re_export = !matches!(item.vis, syn::Visibility::Inherited);
        self.read_use(&item.tree, Vec::new(), is_re_export);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|part| part.ident.to_string());
        self.module().dependencies.push(segments.collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        // The paths in a generator's templates belong to the code that it writes.
        if !call.path.is_ident("quote") {
            self.read_tokens(call.tokens.clone());
        }
    }

    /// The path in `pub(super)` is not an import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    let condition = attribute.parse_args::<syn::Ident>();
    attribute.path().is_ident("cfg") && condition.is_ok_and(|condition| condition == "test")
}

/// The part of `cargo metadata`'s output that these tests read.
#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

fn workspace_members() -> Vec<Package> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .current_dir(REPOSITORY)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let workspace: Workspace = serde_json::from_slice(&output.stdout).unwrap();
    workspace.packages
}

#[test]
fn no_modules_of_a_crate_import_each_other_in_a_circle() {
    let mut report = String::new();
    for package in workspace_members() {
        for Target { kind, src_path } in package.targets {
            if matches!(kind[0].as_str(), "test" | "custom-build") {
                continue;
            }
            for import in Crate::read(&src_path).circular_imports() {
                report += &format!("{}: {import}\n", src_path.display());
            }
        }
    }
    assert!(report.is_empty(), "these imports form circles:\n{report}");
}

#[test]
fn a_circle_is_found_through_re_exports_macros_and_a_parents_items() {
    let folder = tempfile::tempdir().unwrap();
    let root = "
        mod device;
        mod queue { pub struct Queue(crate::Device); }
        mod bystander { use crate::queue::Queue; }
        pub use device::Device;
        pub use bystander::Unused;
        #[cfg(test)]
        mod tests;
    ";
    let device = "
        mod registers { use super::Device; }
        pub struct Device(registers::Registers);
        fn start() { assert!(crate::queue::is_ready()); }
    ";
    fs::write(folder.path().join("lib.rs"), root).unwrap();
    fs::write(folder.path().join("device.rs"), device).unwrap();

    assert_eq!(
        Crate::read(&folder.path().join("lib.rs")).circular_imports(),
        [
            "device imports queue (crate::queue::is_ready)",
            "device::registers imports device::self (super::Device)",
            "device::self imports device::registers (registers::Registers)",
            "queue imports device (crate::Device)",
        ]
    );
}

#[test]
fn the_manual_names_every_crate_and_only_paths_that_exist() {
    let repository = Path::new(REPOSITORY);
    let mut report = String::new();

    let architecture = fs::read_to_string(repository.join("docs/architecture.md")).unwrap();
    for package in workspace_members() {
        let folder = package.manifest_path.parent().unwrap();
        let folder = folder.strip_prefix(repository).unwrap().to_str().unwrap();
        if !architecture.contains(folder) {
            report += &format!("docs/architecture.md does not name {folder}\n");
        }
    }

    for page in ["docs/architecture.md", "CONTRIBUTING.md"] {
        let text = fs::read_to_string(repository.join(page)).expect(page);
        let in_backticks = text.split('`').skip(1).step_by(2);
        // A command's first word may be a path, as in `scripts/test quick`.
        for path in in_backticks.filter_map(|code| code.split(' ').next()) {
            if is_repository_path(path) && !repository.join(path).exists() {
                report += &format!("{page} names {path}, which does not exist\n");
            }
        }
    }
    assert!(report.is_empty(), "the manual is out of date:\n{report}");
}

/// Whether `text` starts with a top-level folder. What Cargo builds may not be there yet.
fn is_repository_path(text: &str) -> bool {
    let Some((top, _)) = text.split_once('/') else {
        return false;
    };
    !matches!(top, "" | "." | ".." | "target") && Path::new(REPOSITORY).join(top).is_dir()
}
