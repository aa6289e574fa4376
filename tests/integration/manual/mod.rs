//! The manual's links and recipes, and the examples.

mod examples;
mod recipes;
mod service_example;

use std::{fs, path::Path};

/// A link has to work both between files and in rustdoc.
#[test]
fn every_link_has_its_page_and_heading_and_a_target_in_rustdoc() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let mut links = 0;
    let files = fs::read_dir(&docs).unwrap().map(|file| file.unwrap().path());
    for page in files.filter(|file| file.extension().is_some_and(|kind| kind == "md")) {
        let (text, stem) = (fs::read_to_string(&page).unwrap(), page.file_stem().unwrap());
        assert!(include_str!("../../../src/manual.rs").contains(&format!("{stem:?}")), "{page:?}");
        assert!(!text.contains(".md)"), "{page:?} has a link that rustdoc cannot follow");
        for name in text.split("][").skip(1).map(|rest| rest.split_once(']').unwrap().0) {
            let (file, anchor) = name.split_at(name.find('#').unwrap_or(name.len()));
            assert!(text.contains(&format!("[{name}]: {file}.md{anchor}\n")), "{page:?}: {name}");
            let target = format!("[{name}]: crate::manual::{}{anchor}\n", file.replace('-', "_"));
            assert!(include_str!("../../../docs/rustdoc-links.txt").contains(&target), "{target}");
            let linked = fs::read_to_string(docs.join(file).with_extension("md")).unwrap();
            let mut headings = linked.lines().filter_map(|line| Some(line.split_once("## ")?.1));
            let slug = |heading: &str| {
                heading.to_lowercase().replace(['`', ',', '.'], "").replace(' ', "-")
            };
            assert!(
                anchor.is_empty() || headings.any(|heading| slug(heading) == anchor[1..]),
                "{name}"
            );
            links += 1;
        }
    }
    assert!(links > 0);
}
