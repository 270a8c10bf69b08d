//! As much of Markdown as the manual uses.

use std::fs;
use std::path::{Path, PathBuf};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// The path from the top of the project.
    pub name: String,
    /// The lines outside the fenced blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

/// The README, the contributors' page and all of `docs/`.
pub fn manual() -> Vec<Page> {
    let files = fs::read_dir(Path::new(PROJECT).join("docs")).unwrap();
    let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    let names = names.chain(["README.md", "CONTRIBUTING.md"].map(String::from));
    names.filter(|name| name.ends_with(".md")).map(|name| Page::read(&name)).collect()
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(Path::new(PROJECT).join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.into(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            match line.trim().strip_prefix("```") {
                Some(language) => {
                    let text = lines.by_ref().take_while(|line| line.trim() != "```").collect();
                    page.blocks.push(Block { language: language.into(), text });
                }
                None => page.prose.push_str(line),
            }
        }
        page
    }

    pub fn path(&self) -> PathBuf {
        Path::new(PROJECT).join(&self.name)
    }

    /// The code between backticks, as it is shown.
    pub fn code_spans(&self) -> impl Iterator<Item = String> {
        let spans = self.prose.split('`').skip(1).step_by(2);
        spans.map(|span| span.replace('\n', " ").replace("\\|", "|"))
    }

    /// The targets of the links and the pictures.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
    }

    /// The headings' anchors, as GitHub makes them.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect()
        })
    }
}
