//! Every relative link leads somewhere.

use std::fs;

use super::page::{Page, manual};

fn broken_links(page: &Page) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { page.path() } else { page.path().with_file_name(file) };
        let has_anchor = |text: String| Page::parse(file, &text).anchors().any(|it| it == anchor);
        path.exists() && (anchor.is_empty() || fs::read_to_string(path).is_ok_and(has_anchor))
    };
    let broken = page.links().filter(|link| !link.contains("://") && !leads_somewhere(link));
    broken.map(|link| format!("{}: {link}", page.name)).collect()
}

#[test]
fn every_link_has_its_file_and_its_heading() {
    let pages = manual().into_iter().chain([Page::read("CHANGELOG.md")]);
    let broken = Vec::from_iter(pages.flat_map(|page| broken_links(&page)));
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_broken_link_is_found() {
    let page = Page::parse("docs/new.md", "[a](tour.md#keys) [b](tour.md#gone) ![c](../gone.png)");
    assert_eq!(broken_links(&page), ["docs/new.md: tour.md#gone", "docs/new.md: ../gone.png"]);
}
