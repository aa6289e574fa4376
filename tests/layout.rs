//! The source's layers: each module at the top of `src` imports only those above it in `lib.rs`.

use std::{collections::BTreeSet, fs, path::Path};

/// The code of a file, or of all the files in a folder, without comments and unit tests.
fn code_in(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first name of each path that starts with `crate::`, also in a list such as `crate::{a, b::c}`.
fn imports(code: &str) -> BTreeSet<&str> {
    let mut found = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, character) in [(0, ',')].into_iter().chain(path.char_indices()) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if matches!((character, depth), (',', 0 | 1) | ('{', 1)) {
                let rest = path[at..].trim_start_matches(['{', ',', ' ']);
                found.extend(rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
            }
            if depth == 0 && at > 0 {
                break;
            }
        }
    }
    found.remove("");
    found
}

#[test]
fn each_module_imports_only_those_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let layers = Vec::from_iter(lib.lines().filter_map(|line| {
        line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')
    }));

    let mut seen = 0;
    for entry in fs::read_dir(&src).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name != "lib" {
            let position = layers.iter().position(|layer| *layer == name);
            let above = &layers[..=position.unwrap_or_else(|| panic!("{path:?} is no layer"))];
            let code = code_in(&path);
            for import in imports(&code) {
                assert!(above.contains(&import), "`{name}` imports `{import}`");
                seen += 1;
            }
        }
    }
    assert!(seen > 50, "only {seen} imports were found");
}
